- name: daemonset-oom-kill
  steps:
    - run: {kind: DaemonSet, container: {args: [eat, "80"], resources: {limits: {memory: 64Mi}}}}
  cause: [oom|out of memory, 64Mi]
  class: Memory
  incidents: 1
  action: {type: SetContainerMemoryLimit, container: app, desired: 96Mi}
- name: daemonset-rollout-crashes
  takes: 2m
  steps:
    - run: {kind: DaemonSet}
    - await: Ready
    - run: {kind: DaemonSet, container: {image: "registry.example.com/shop/app:3.0"}}
  cause: ["app:3.0"]
  class: CrashLoop
  incidents: 1
  action: {type: RollbackImage, container: app, desired: "registry.example.com/shop/app:1.0"}
- name: statefulset-rollout-is-stuck
  takes: 150s
  steps:
    - run:
        kind: StatefulSet
        spec: {replicas: 2}
        container: &probed
          args: [serve, "8080"]
          readinessProbe: {httpGet: {port: 8080}, periodSeconds: 3, timeoutSeconds: 10}
    - await: Ready
    - run: {kind: StatefulSet, spec: {replicas: 2}, container: {<<: *probed, image: "registry.example.com/shop/app:3.0"}}
  cause: ["app:3.0"]
  class: CrashLoop
  incidents: 1
  action: {type: RollbackImage, container: app, desired: "registry.example.com/shop/app:1.0"}
- name: statefulset-is-put-right-at-once
  takes: 2m
  steps:
    - run: {kind: StatefulSet, container: *probed}
    - await: Ready
    - run: {kind: StatefulSet, container: {<<: *probed, image: "registry.example.com/shop/app:3.0"}}
    - awaitPod: {/spec/containers/0/image: "registry.example.com/shop/app:3.0"}
    - run: {kind: StatefulSet, container: *probed}
  cause: [app-0, template]
  nextStep: [delete the pod]
  incidents: 1
- name: statefulset-is-put-right-after-the-diagnosis
  takes: 3m
  steps:
    - run: {kind: StatefulSet, container: *probed}
    - await: Ready
    - run: {kind: StatefulSet, container: {<<: *probed, args: [listen, "8080"]}}
    - await: Diagnosed
    - run: {kind: StatefulSet, container: *probed}
  cause: [app-0, template]
  nextStep: [delete the pod]
  incidents: 1
- name: job-reaches-its-backoff-limit
  steps:
    - run:
        kind: Job
        spec: {backoffLimit: 1}
        container: {args: [say, "dial tcp 10.0.3.7:5432: connect: connection refused", exit, "1"]}
  cause: [refuse, "5432"]
  class: Job
  incidents: 1
- name: job-passes-its-deadline
  steps:
    - run: {kind: Job, spec: {activeDeadlineSeconds: 30}, pod: &impatient {terminationGracePeriodSeconds: 5}, container: {args: [ignoreterm]}}
  cause: [deadline, "30"]
  not: [oom]
  class: Job
  incidents: 1
- name: preempted-with-no-room-left
  takes: 2m
  steps:
    # The node has two processors, and no other scenario requests any.
    - run: {pod: *impatient, container: {args: [ignoreterm], resources: &most {requests: {cpu: 1200m}}}}
    - await: Ready
    - apply: &urgent {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}
    - apply:
        apiVersion: v1
        kind: Pod
        metadata: {name: report}
        spec: {priorityClassName: urgent, containers: [{name: app, image: &image "registry.example.com/shop/app:1.0", resources: *most}]}
  cause: [cpu]
  not: [oom]
  class: Scheduling
  incidents: 1
- name: ok-placeholder-is-preempted
  steps:
    # They compete for a host port. The placeholder is there to be displaced, and nothing replaces it.
    - apply: *urgent
    - apply:
        apiVersion: v1
        kind: Pod
        metadata: {name: placeholder}
        spec: {<<: *impatient, containers: [{name: app, image: *image, args: [ignoreterm], ports: &port [{containerPort: 9100, hostPort: 9100}]}]}
    - awaitPod: {/status/phase: Running}
    - run: {pod: {priorityClassName: urgent}, container: {ports: *port}}
    - await: Ready
    - awaitPods: 1
- name: ok-job-with-a-sidecar
  steps:
    - run:
        kind: Job
        pod: {<<: *impatient, initContainers: [{name: proxy, image: *image, restartPolicy: Always, args: [ignoreterm]}]}
        container: {args: [sleep, "3", exit, "0"]}
    - await: Complete
- name: ok-scale-down
  steps:
    - run: {spec: {replicas: 2}, pod: *impatient, container: {args: [ignoreterm]}}
    - await: Ready
    - run: {spec: {replicas: 1}, pod: *impatient, container: {args: [ignoreterm]}}
    - awaitPods: 1
