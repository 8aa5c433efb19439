# Stanch makes these itself. One made by hand passes the same policy, proof and verification.
apiVersion: stanch.dev/v1alpha1
kind: RemediationRequest
metadata:
  name: checkout-more-memory
  namespace: stanch-system
spec:
  incidentRef:
    name: checkout-73052d951e-1
    uid: 7c0f5a52-3c5e-4d0b-9d53-0b1f6f1d2a10
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    namespace: shop
    name: checkout
    uid: 1e9b6a3c-8f24-4c7e-a1d2-5c3b7e9f0a41
  policyRef: shop
  action:
    type: SetContainerMemoryLimit
    setContainerMemoryLimit: {container: app, previous: 256Mi, desired: 384Mi}
  verification: {stableFor: 5m, timeout: 30m}
