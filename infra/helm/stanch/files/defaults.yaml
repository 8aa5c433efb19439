# What a fresh install starts with: it watches and diagnoses, and no policy allows a write to Git.
apiVersion: stanch.dev/v1alpha1
kind: SREWatch
metadata: { name: default, namespace: stanch-system }
spec: {}
---
# `paused` is left out, so that nothing that applies this file can clear it.
apiVersion: stanch.dev/v1alpha1
kind: RemediationSettings
metadata: { name: default }
spec:
  # More than one, so that a slow review blocks nobody else.
  maxConcurrentRemediations: 5
