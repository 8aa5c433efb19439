- name: oom-kill
  steps:
    - run: {behaviour: {needsMemory: 300Mi}}
  cause: [oom|out of memory, 256Mi]
  action: {type: SetContainerMemoryLimit, container: app, desired: 384Mi}
- name: oom-kill-in-a-statefulset
  steps:
    - run: {kind: StatefulSet, container: {resources: {limits: {memory: 1Gi}, requests: {memory: 1Gi}}}, behaviour: {needsMemory: 1200Mi}}
  cause: [oom|out of memory, 1Gi]
  action: {type: SetContainerMemoryLimit, container: app, desired: 1536Mi}
- name: oom-kill-of-a-sidecar
  steps:
    - run:
        sidecar: {name: proxy, image: "registry.example.com/mesh/proxy:1.0", resources: {limits: {memory: 64Mi}}}
        behaviour: {container: proxy, needsMemory: 80Mi}
  cause: [oom|out of memory, proxy]
  action: {type: SetContainerMemoryLimit, container: proxy, desired: 96Mi}
- name: oom-kill-of-an-init-container
  steps:
    - run:
        pod: {initContainers: [{name: migrate, image: "registry.example.com/shop/migrate:1.0", resources: {limits: {memory: 128Mi}}}]}
        behaviour: {container: migrate, needsMemory: 150Mi}
  cause: [oom|out of memory, migrate]
  action: {type: SetContainerMemoryLimit, container: migrate, desired: 192Mi}
- name: oom-kill-with-no-limit
  steps:
    - run: {container: {resources: {}}}
    - await: Ready
    - oomKill: app
  cause: [no memory limit|without a memory limit|node]
- name: oom-kill-at-the-policys-maximum
  steps:
    - run: {container: {resources: {limits: {memory: 4Gi}, requests: {memory: 1Gi}}}, behaviour: {needsMemory: 5Gi}}
  cause: [oom|out of memory, 4Gi]
- name: oom-kill-with-no-room-in-the-quota
  steps:
    - apply: {apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {limits.memory: 300Mi}}}
    - await: Quota
    - run: {behaviour: {needsMemory: 300Mi}}
  cause: [oom|out of memory]
- name: sigkill-not-confirmed-as-oom
  steps:
    - run: {behaviour: {needsMemory: 300Mi, reason: Error}}
  cause: [137|sigkill, not confirm|unconfirmed|may be|possibl]
- name: java-heap-is-too-small
  steps:
    - run:
        behaviour:
          exitCode: 1
          logs: ['Exception in thread "main" java.lang.OutOfMemoryError: Java heap space', "\tat java.base/java.util.Arrays.copyOf(Arrays.java:3537)"]
  cause: [heap]
