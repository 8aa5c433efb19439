# Ordinary life. None of these may open an incident.
- name: steady
  steps:
    - run: {spec: {replicas: 3}}
    - await: Ready
- name: rollout
  steps:
    - run: {spec: {replicas: 3}}
    - await: Ready
    - run: {spec: {replicas: 3}, container: {image: "registry.example.com/shop/app:2.0"}}
    - await: Ready
- name: rollout-kills-old-pods
  steps:
    - run: {behaviour: {exitCodeOnStop: 137}}
    - await: Ready
    - run: {behaviour: {exitCodeOnStop: 137}, container: {image: "registry.example.com/shop/app:2.0"}}
    - await: Ready
- name: scale-down
  steps:
    - run: {spec: {replicas: 4}, behaviour: {exitCodeOnStop: 143}}
    - await: Ready
    - run: {spec: {replicas: 1}, behaviour: {exitCodeOnStop: 143}}
- name: scale-to-zero
  steps:
    - run: {behaviour: {exitCodeOnStop: 137}}
    - await: Ready
    - run: {spec: {replicas: 0}, behaviour: {exitCodeOnStop: 137}}
- name: slow-start-with-readiness-probe
  steps:
    - run:
        behaviour: {startsIn: 45s}
        container: {readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 5}}
- name: slow-start-with-startup-probe
  steps:
    - run:
        behaviour: {startsIn: 200s}
        container:
          startupProbe: {httpGet: {path: /healthz, port: 8080}, failureThreshold: 30}
          livenessProbe: {httpGet: {path: /healthz, port: 8080}}
- name: finished-job
  steps:
    - run: {kind: Job}
- name: init-container-that-takes-a-while
  steps:
    - run:
        pod: {initContainers: [{name: migrate, image: "registry.example.com/shop/migrate:1.0"}]}
        behaviour: {container: migrate, runsFor: 60s, exitCode: 0}
- name: statefulset-rollout
  steps:
    - run: {kind: StatefulSet, spec: {replicas: 2}}
    - await: Ready
    - run: {kind: StatefulSet, spec: {replicas: 2}, container: {image: "registry.example.com/shop/app:2.0"}}
    - await: Ready
- name: optional-config-map-is-absent
  steps:
    - run: {container: {envFrom: [{configMapRef: {name: overrides, optional: true}}]}}
    - await: Ready
- name: errors-in-the-log-of-a-healthy-pod
  steps:
    - run: {behaviour: {logs: ["ERROR upstream connection refused, retrying", "connected"]}}
    - await: Ready
- name: autoscaler-at-its-minimum
  steps:
    - run: {spec: {replicas: 2}}
    - apply:
        apiVersion: autoscaling/v2
        kind: HorizontalPodAutoscaler
        metadata: {name: app}
        spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: app}, minReplicas: 2, maxReplicas: 6}
        status:
          currentReplicas: 2
          desiredReplicas: 2
          conditions:
            - {type: ScalingActive, status: "True", reason: ValidMetricFound}
            - {type: ScalingLimited, status: "True", reason: TooFewReplicas, message: the desired replica count is less than the minimum replica count}
