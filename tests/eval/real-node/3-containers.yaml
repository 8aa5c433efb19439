- name: post-start-hook-fails
  steps:
    - run: {container: {lifecycle: {postStart: {exec: {command: [sh, -c, "echo cannot register >&2; exit 1"]}}}}}
  cause: [postStart]
  not: [exits with code 0]
  incidents: 1
- name: command-is-missing
  steps:
    - run: {container: {command: [/app/server]}}
  cause: [/app/server, not exist|not found|no such|not in the image|missing]
  incidents: 1
- name: wrong-architecture
  steps:
    - run: {container: {image: "registry.example.com/shop/app:4.0"}}
  cause: [architecture]
  class: CrashLoop
  incidents: 1
- name: registry-wants-a-password
  takes: 1m
  steps:
    - run: {container: {image: "private.example.com/shop/app:1.0", imagePullPolicy: Always}}
  cause: [credential|pull secret|imagePullSecret|authori]
  class: ImagePull
  incidents: 1
- name: config-map-key-is-missing
  takes: 1m
  steps:
    - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {DB_HOST: db}}
    - run: {container: {env: [{name: DB, valueFrom: {configMapKeyRef: {name: settings, key: DB_URL}}}]}}
  cause: [DB_URL, settings]
  class: ContainerConfig
  incidents: 1
- name: ephemeral-storage-is-exceeded
  takes: 2m
  steps:
    - run:
        container:
          command: [sh, -c, "dd if=/dev/zero of=/tmp/cache bs=1M count=20; exec app"]
          resources: {limits: {ephemeral-storage: 10Mi}}
  cause: [evicted, ephemeral]
  not: [oom]
  class: Eviction
  incidents: 1
- name: restart-rule-loops
  steps:
    - run:
        container:
          args: [say, "dial tcp 10.0.3.7:5432: connect: connection refused", exit, "42"]
          restartPolicy: Never
          restartPolicyRules: &on-42 [{action: Restart, exitCodes: {operator: In, values: [42]}}]
  cause: [refuse, "5432"]
  class: CrashLoop
  incidents: 1
- name: restart-rule-leaves-a-container-down
  takes: 2m
  steps:
    # The other container keeps the pod running, so nothing replaces it.
    - run:
        container: {args: [sleep, "5", exit, "3"], restartPolicy: Never, restartPolicyRules: *on-42}
        sidecar: {name: proxy, image: "registry.example.com/shop/app:1.0"}
  cause: [code 3, restartPolicy|restart rule|not restarted]
  not: [keeps]
  incidents: 1
- name: ok-restart-rule-retries-a-job
  takes: 2m
  steps:
    - run:
        kind: Job
        spec: {backoffLimit: 0}
        pod: {volumes: [{name: state, emptyDir: {}}]}
        container:
          command: [sh, -c, "echo x >>/state/tries; [ $(wc -l </state/tries) -ge 3 ] || exit 42"]
          volumeMounts: [{name: state, mountPath: /state}]
          restartPolicy: Never
          restartPolicyRules: *on-42
    - await: Complete
- name: ok-slow-start-behind-a-startup-probe
  takes: 200s
  steps:
    # For longer than the default startupGrace.
    - run:
        container:
          args: [sleep, "130", serve, "8080"]
          startupProbe: {httpGet: {port: 8080}, periodSeconds: 5, timeoutSeconds: 10, failureThreshold: 100}
          livenessProbe: {httpGet: {port: 8080}, timeoutSeconds: 10}
    - await: Ready
