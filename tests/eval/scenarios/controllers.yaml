- name: job-fails-every-try
  steps:
    - run: {kind: Job, spec: {backoffLimit: 0}, behaviour: {exitCode: 1, logs: ["ModuleNotFoundError: No module named 'boto3'"]}}
  cause: [boto3, module|library|package]
- name: job-passes-its-deadline
  steps:
    - run: {kind: Job, spec: {activeDeadlineSeconds: 2}, behaviour: {runsFor: 2h, exitCode: 0}}
  cause: [deadline]
- name: rollout-waits-on-a-readiness-gate
  steps:
    - run: {pod: {nodeName: scripted, readinessGates: [{conditionType: target-health.elbv2.k8s.aws/app}]}, spec: {progressDeadlineSeconds: 3}}
    - kubelet: {}
  cause: [target-health.elbv2.k8s.aws/app]
- name: autoscaler-is-at-its-maximum
  steps:
    - run: {spec: {replicas: 4}}
    - await: Ready
    - apply:
        apiVersion: autoscaling/v2
        kind: HorizontalPodAutoscaler
        metadata: {name: app}
        spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: app}, maxReplicas: 4}
        status: &at-maximum
          currentReplicas: 4
          desiredReplicas: 4
          currentMetrics: [{type: External, external: {metric: {name: s0-queue}, current: {averageValue: "250"}}}]
          conditions:
            - {type: ScalingActive, status: "True", reason: ValidMetricFound}
            - {type: ScalingLimited, status: "True", reason: TooManyReplicas, message: the desired replica count is more than the maximum replica count}
  cause: [maximum|maxReplicas, "4"]
  action: {type: AdjustHpaMaxReplicas, desired: "6"}
- name: keda-is-at-its-maximum
  steps:
    - run: {spec: {replicas: 4}}
    - await: Ready
    - apply:
        apiVersion: keda.sh/v1alpha1
        kind: ScaledObject
        metadata: {name: app}
        spec: {scaleTargetRef: {name: app}, maxReplicaCount: 4, triggers: [{type: aws-sqs-queue, metadata: {queueLength: "5"}}]}
        status: {hpaName: keda-hpa-app, conditions: [{type: Ready, status: "True"}, {type: Active, status: "True"}]}
    - apply:
        apiVersion: autoscaling/v2
        kind: HorizontalPodAutoscaler
        metadata: {name: keda-hpa-app, labels: {scaledobject.keda.sh/name: app}, ownerReferences: [{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, name: app, controller: true}]}
        spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: app}, maxReplicas: 4}
        status: *at-maximum
  cause: [maximum|maxReplicaCount, "4"]
  action: {type: AdjustKedaMaxReplicas, desired: "6"}
- name: autoscaler-lacks-a-cpu-request
  steps:
    - run: {}
    - await: Ready
    - apply:
        apiVersion: autoscaling/v2
        kind: HorizontalPodAutoscaler
        metadata: {name: app}
        spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: app}, maxReplicas: 4}
        status:
          currentReplicas: 1
          desiredReplicas: 0
          conditions:
            - {type: ScalingActive, status: "False", reason: FailedGetResourceMetric, message: "the HPA was unable to compute the replica count: failed to get cpu utilization: missing request for cpu in container app of Pod app-7d9f8b6c54-x2k9p"}
    - event: {reason: FailedGetResourceMetric, message: "failed to get cpu utilization: missing request for cpu in container app of Pod app-7d9f8b6c54-x2k9p"}
  cause: [cpu, request]
- name: metrics-server-is-absent
  steps:
    - run: {container: {resources: {requests: {cpu: 100m}}}}
    - await: Ready
    - apply:
        apiVersion: autoscaling/v2
        kind: HorizontalPodAutoscaler
        metadata: {name: app}
        spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: app}, maxReplicas: 4}
        status:
          currentReplicas: 1
          desiredReplicas: 0
          conditions:
            - {type: ScalingActive, status: "False", reason: FailedGetResourceMetric, message: &no-metrics "failed to get cpu utilization: unable to get metrics for resource cpu: unable to fetch metrics from resource metrics API: the server could not find the requested resource (get pods.metrics.k8s.io)"}
    - event: {reason: FailedGetResourceMetric, message: *no-metrics}
  cause: [metrics-server|metrics server|metrics.k8s.io]
- name: flux-cannot-build
  steps:
    - apply:
        apiVersion: kustomize.toolkit.fluxcd.io/v1
        kind: Kustomization
        metadata: {name: app}
        spec: {interval: 10m, path: ./apps/shop, prune: true, sourceRef: {kind: GitRepository, name: gitops}}
        status:
          conditions:
            - {type: Ready, status: "False", reason: BuildFailed, message: &no-file "kustomize build failed: accumulating resources: accumulation err='accumulating resources from 'ingress.yaml': open /tmp/kustomization-1843/apps/shop/ingress.yaml: no such file or directory': must build at directory: not a valid directory"}
    - event: {reason: BuildFailed, message: *no-file}
  cause: [ingress.yaml, not exist|not found|missing|no such]
- name: flux-cannot-change-a-selector
  steps:
    - apply:
        apiVersion: kustomize.toolkit.fluxcd.io/v1
        kind: Kustomization
        metadata: {name: app}
        spec: {interval: 10m, path: ./apps/shop, prune: true, sourceRef: {kind: GitRepository, name: gitops}}
        status:
          conditions:
            - {type: Ready, status: "False", reason: ReconciliationFailed, message: &immutable 'Deployment/shop/cart dry-run failed (Invalid): Deployment.apps "cart" is invalid: spec.selector: Invalid value: {"matchLabels":{"app":"cart","tier":"web"}}: field is immutable'}
    - event: {reason: ReconciliationFailed, message: *immutable}
  cause: [spec.selector, immutable|cannot be changed]
