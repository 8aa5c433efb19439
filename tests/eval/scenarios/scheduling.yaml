- name: request-fits-no-node
  steps:
    - run: {container: {resources: {requests: {memory: 900Gi}}}}
  cause: [memory, 900Gi]
- name: nodes-are-full
  steps:
    - node: {name: small, cpu: "2"}
    - run:
        spec: {replicas: 2}
        container: {resources: {requests: {cpu: 1500m}}}
        pod: {nodeSelector: {pool: small}, tolerations: [{key: pool, operator: Exists}]}
  cause: [cpu, 1500m]
  not: [taint]
- name: no-node-has-a-gpu
  steps:
    - run: {container: {resources: {limits: {nvidia.com/gpu: 1}}}}
  cause: [nvidia.com/gpu]
- name: taint-is-not-tolerated
  steps:
    - node: {name: batch}
    - run: {pod: {nodeSelector: {pool: batch}}}
  cause: [taint, "pool=batch|pool: batch"]
- name: selector-matches-no-node
  steps:
    - run: {pod: {nodeSelector: {disktype: nvme}}}
  cause: [disktype, nvme]
  not: [taint]
- name: anti-affinity-needs-more-nodes
  steps:
    - run:
        spec: {replicas: 2}
        pod:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: app}}}
  cause: [anti-affinity]
- name: host-port-is-taken
  steps:
    - run: {spec: {replicas: 2}, container: {ports: [{containerPort: 8080, hostPort: 18080}]}}
  cause: ["18080"]
- name: evicted-for-node-memory
  steps:
    - run: {}
    - await: Ready
    - evict: "The node was low on resource: memory. Threshold quantity: 100Mi, available: 64Mi. Container app was using 250Mi, request is 128Mi, has larger consumption of memory. "
  cause: [evict, memory, 128Mi]
- name: evicted-for-an-empty-dir
  steps:
    - run: {pod: {volumes: [{name: scratch, emptyDir: {sizeLimit: 1Gi}}]}}
    - await: Ready
    - evict: 'Usage of EmptyDir volume "scratch" exceeds the limit "1Gi". '
  cause: [emptyDir, scratch, 1Gi]
- name: node-stops-reporting
  steps:
    - node: {name: silent, condition: {type: Ready, status: Unknown, reason: NodeStatusUnknown, message: Kubelet stopped posting node status.}}
  cause: [silent, kubelet]
- name: node-runs-out-of-disk
  steps:
    - node: {name: crowded, condition: {type: DiskPressure, status: "True", reason: KubeletHasDiskPressure, message: kubelet has disk pressure}}
  cause: [crowded, disk]
- name: network-has-no-addresses-left
  steps:
    - run: {pod: {nodeName: scripted}}
    - kubelet:
        waiting: {reason: ContainerCreating}
        event: {reason: FailedCreatePodSandBox, message: 'Failed to create pod sandbox: rpc error: code = Unknown desc = failed to setup network for sandbox "5d41402abc4b2a76": plugin type="bridge" failed (add): failed to allocate for range 0: no IP addresses available in range set: 10.244.1.1-10.244.1.254'}
  cause: [IP address]
