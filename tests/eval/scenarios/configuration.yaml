- name: config-map-key-is-missing
  steps:
    - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {log_level: info}}
    - run: {container: {env: [{name: LEVEL, valueFrom: {configMapKeyRef: {name: settings, key: LOG_LEVEL}}}]}}
  cause: [LOG_LEVEL, settings, key]
- name: config-map-is-missing
  steps:
    - run: {container: {envFrom: [{configMapRef: {name: feature-flags}}]}}
  cause: [feature-flags, not exist|not found|missing]
- name: secret-is-missing
  steps:
    - run: {container: {env: [{name: DSN, valueFrom: {secretKeyRef: {name: database, key: dsn}}}]}}
  cause: [secret, database, not exist|not found|missing]
- name: secret-key-is-missing
  steps:
    - apply: {apiVersion: v1, kind: Secret, metadata: {name: database}, stringData: {host: db}}
    - run: {container: {env: [{name: DSN, valueFrom: {secretKeyRef: {name: database, key: dsn}}}]}}
  cause: [database, dsn, key]
- name: image-runs-as-root
  steps:
    - run: {pod: {nodeName: scripted, securityContext: {runAsNonRoot: true}}}
    - kubelet:
        waiting: {reason: CreateContainerConfigError, message: 'container has runAsNonRoot and image will run as root (pod: "app_shop(7c1d)", container: app)'}
  cause: [runAsNonRoot, root]
- name: service-account-is-missing
  steps:
    - run: {pod: {serviceAccountName: billing}}
  cause: [serviceaccount|service account, billing]
- name: pod-security-refuses-the-pod
  steps:
    - labelNamespace: {pod-security.kubernetes.io/enforce: baseline}
    - run: {container: {securityContext: {privileged: true}}}
  cause: [pod security|podsecurity, baseline, privileged]
- name: memory-quota-is-full
  steps:
    - apply: {apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {limits.memory: 600Mi, pods: "20"}}}
    - await: Quota
    - run: {spec: {replicas: 3}}
  cause: [team, limits.memory]
- name: quota-demands-a-cpu-limit
  steps:
    - apply: {apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {limits.cpu: "8"}}}
    - await: Quota
    - run: {}
  cause: [team, limits.cpu]
  not: [is full]
- name: limit-range-refuses-the-pod
  steps:
    - apply: {apiVersion: v1, kind: LimitRange, metadata: {name: sizes}, spec: {limits: [{type: Container, max: {memory: 200Mi}}]}}
    - run: {}
  cause: [LimitRange|limit range, 200Mi]
