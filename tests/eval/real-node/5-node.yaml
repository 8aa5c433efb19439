# Each of these has a node to itself.
- name: node-reboots
  takes: 2m
  steps:
    - run: &stubborn {pod: {terminationGracePeriodSeconds: 5}, container: {args: [ignoreterm]}}
    - await: Ready
    - machine: Reboot
    - awaitPod: {/status/containerStatuses/0/restartCount: 1, /status/containerStatuses/0/ready: true}
  cause: [reboot|shut down|shutdown|shutting down]
  not: [oom]
  class: Node
  incidents: 1
- name: node-shuts-down-gracefully
  takes: 2m
  kubeletConfig: {shutdownGracePeriod: 30s}
  steps:
    - run: *stubborn
    - await: Ready
    - machine: Reboot
    - awaitPod: {/status/phase: Failed}
    - await: Ready
  cause: [reboot|shut down|shutdown|shutting down]
  not: [oom]
  class: Node
  incidents: 1
- name: node-is-deleted
  takes: 3m
  steps:
    # As when a cloud takes an instance back. It was the only node, so the next pod has nowhere to go.
    - run: {}
    - await: Ready
    - machine: CutPower
    - delete: node/real-node
    - awaitPod: {/status/phase: Pending}
  cause: [no node]
  class: Scheduling
  incidents: 1
- name: ok-kubelet-restarts
  steps:
    - run: {container: {args: [serve, "8080"], readinessProbe: {httpGet: {port: 8080}, periodSeconds: 3, timeoutSeconds: 10}}}
    - await: Ready
    - machine: RestartKubelet
    - await: Ready
