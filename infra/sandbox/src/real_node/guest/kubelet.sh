# The kubelet gives up on containerd if it is not there, and asks for logind only once.
until [ -S /run/containerd/containerd.sock ] && [ -d /run/systemd/seats ]; do
    sleep 0.2
done
# With an external cloud provider, it leaves the node's addresses to the sandbox.
exec /bin/sh /etc/node/run.sh kubelet --config /etc/node/kubelet.json \
    --kubeconfig /etc/node/kubeconfig --cloud-provider external --v 2
