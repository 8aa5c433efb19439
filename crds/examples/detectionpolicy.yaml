apiVersion: stanch.dev/v1alpha1
kind: DetectionPolicy
metadata:
  name: default
spec:
  startupGrace: 5m
  thresholds:
    - {class: Scheduling, for: 10m}
    - {class: Other, minCount: 5}
    - {class: Job, severity: High}
  ignore:
    - {namespace: "preview-*", class: ImagePull}
    - {reason: FailedMount, message: "failed to sync * cache"}
