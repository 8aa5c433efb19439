# Scenarios start in the order of the files and of their entries. These cover the most in the
# least time, so they are what a short run reaches.
- name: oom-kill
  steps:
    - run: {container: {args: [say, starting, eat, "80"], resources: {limits: {memory: 64Mi}}}}
  cause: [oom|out of memory, 64Mi]
  class: Memory
  incidents: 1
  action: {type: SetContainerMemoryLimit, container: app, desired: 96Mi}
- name: rollout-crashes
  takes: 2m
  steps:
    - run:
        container: &probed
          args: [serve, "8080"]
          readinessProbe: {httpGet: {port: 8080}, periodSeconds: 3, timeoutSeconds: 10}
    - await: Ready
    - run: {container: {<<: *probed, image: "registry.example.com/shop/app:3.0"}}
  cause: ["app:3.0"]
  class: CrashLoop
  incidents: 1
  action: {type: RollbackImage, container: app, desired: "registry.example.com/shop/app:1.0"}
- name: ok-rollout-ignores-sigterm
  takes: 2m
  steps:
    - run: {pod: &impatient {terminationGracePeriodSeconds: 5}, container: {<<: *probed, args: [ignoreterm, serve, "8080"]}}
    - await: Ready
    - run: {pod: *impatient, container: {<<: *probed, args: [ignoreterm, serve, "8080"], image: "registry.example.com/shop/app:2.0"}}
    - await: Ready
    - awaitPods: 1
- name: rollout-crashes-with-no-probe
  takes: 2m
  steps:
    - run: {}
    - await: Ready
    - run: {container: {image: "registry.example.com/shop/app:3.0"}}
  cause: ["app:3.0"]
  class: CrashLoop
  incidents: 1
  action: {type: RollbackImage, container: app, desired: "registry.example.com/shop/app:1.0"}
- name: ok-job-succeeds-at-its-third-try
  takes: 2m
  steps:
    - run:
        kind: Job
        pod: {restartPolicy: OnFailure, volumes: [{name: state, emptyDir: {}}]}
        container:
          command: [sh, -c, "echo x >>/state/tries; [ $(wc -l </state/tries) -ge 3 ]"]
          volumeMounts: [{name: state, mountPath: /state}]
    - await: Complete
- name: liveness-probe-kills-a-slow-start
  takes: 2m
  steps:
    - run:
        pod: *impatient
        container:
          args: [ignoreterm, say, loading, sleep, "600", serve, "8080"]
          livenessProbe: {httpGet: {path: /healthz, port: 8080}, periodSeconds: 5}
  cause: [liveness]
  not: [oom]
  class: Probe
  incidents: 1
- name: image-tag-is-missing
  takes: 1m
  steps:
    - run: {container: {image: "registry.example.com/shop/app:9.9"}}
  cause: ["9.9", not exist|not found|no such|has no]
  class: ImagePull
  incidents: 1
