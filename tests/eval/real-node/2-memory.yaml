- name: oom-kill-at-a-pod-level-limit
  steps:
    - run:
        pod: {resources: {requests: {memory: 16Mi}, limits: {memory: 64Mi}}}
        container: {args: [sleep, "2", eat, "80"], resources: {}}
  cause: [oom|out of memory, pod-level|pod's, 64Mi]
  not: [node ran out]
  class: Memory
  incidents: 1
  action: {type: SetContainerMemoryLimit, container: app, desired: 96Mi}
- name: oom-kill-of-a-child
  steps:
    # As a kubelet with singleProcessOOMKill does, but for this container alone.
    - run:
        container:
          securityContext: {privileged: true}
          command: [sh, -c, 'echo 0 >/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/memory.oom.group; app eat 80; echo "a worker died"; sleep 2; exit 1']
          resources: {limits: {memory: 64Mi}}
  cause: [oom|out of memory, child, 64Mi]
  class: Memory
  incidents: 1
  action: {type: SetContainerMemoryLimit, container: app, desired: 96Mi}
- name: limit-of-512m
  steps:
    - run: {container: {resources: {limits: {memory: 512m}}}}
  cause: [512m, unit]
  nextStep: [512Mi]
  class: Memory
  incidents: 1
- name: limit-of-4mi
  allow:
    - {type: SetContainerMemoryLimit, setContainerMemoryLimit: {min: 1Mi, max: 4Gi, maxIncreasePercent: 300}}
  steps:
    - run: {container: {resources: {limits: {memory: 4Mi}}}}
  cause: [4Mi, too low|too small]
  class: Memory
  incidents: 1
  action: {type: SetContainerMemoryLimit, container: app, desired: 16Mi}
- name: oom-kill-of-an-init-container
  steps:
    - run:
        pod:
          initContainers:
            - {name: migrate, image: &image "registry.example.com/shop/app:1.0", args: [eat, "80", exit, "0"], resources: {limits: {memory: 64Mi}}}
  cause: [oom|out of memory, migrate]
  class: Memory
  incidents: 1
  action: {type: SetContainerMemoryLimit, container: migrate, desired: 96Mi}
- name: oom-kill-of-a-sidecar
  steps:
    - run:
        kind: StatefulSet
        pod:
          initContainers:
            - {name: proxy, image: *image, restartPolicy: Always, args: [sleep, "10", eat, "80"], resources: {limits: {memory: 64Mi}}}
  cause: [oom|out of memory, proxy]
  class: Memory
  incidents: 1
  action: {type: SetContainerMemoryLimit, container: proxy, desired: 96Mi}
- name: oom-kill-at-a-shared-pod-level-limit
  steps:
    # Each fits its own limit, and together they do not fit the pod's.
    - run:
        pod: {resources: {requests: {memory: 16Mi}, limits: {memory: 100Mi}}}
        container: {args: [sleep, "20", eat, "80"], resources: &own {requests: {memory: 1Mi}, limits: {memory: 96Mi}}}
        sidecar: {name: cache, image: *image, args: [eat, "35"], resources: *own}
  cause: [oom|out of memory, pod-level|pod's, 100Mi]
  class: Memory
  incidents: 1
  action: {type: SetContainerMemoryLimit, container: app, desired: 150Mi}
- name: memory-backed-empty-dir-fills-the-limit
  steps:
    - run:
        pod: {volumes: [{name: scratch, emptyDir: {medium: Memory}}]}
        container:
          command: [sh, -c, "dd if=/dev/zero of=/scratch/$RANDOM bs=1M count=80; exec app"]
          volumeMounts: [{name: scratch, mountPath: /scratch}]
          resources: {limits: {memory: 64Mi}}
  cause: [oom|out of memory, emptyDir, scratch]
  class: Memory
  incidents: 1
  action: {type: SetContainerMemoryLimit, container: app, desired: 96Mi}
- name: oom-kill-after-a-resize
  takes: 2m
  steps:
    # It takes its memory once the limit has fallen. The limit in Git is enough, so nothing should change there.
    - run:
        container:
          command: [sh, -c, "until [ $(cat /sys/fs/cgroup/memory.max) -lt 100000000 ]; do sleep 3; done; exec app eat 80"]
          resources: {requests: {memory: 16Mi}, limits: {memory: 128Mi}}
    - await: Ready
    - resize: 64Mi
  cause: [oom|out of memory, resize, 64Mi]
  class: Memory
  incidents: 1
