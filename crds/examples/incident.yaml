# Stanch opens these itself; this shows what one holds.
apiVersion: stanch.dev/v1alpha1
kind: Incident
metadata:
  name: checkout-73052d951e-1
  namespace: stanch-system
spec:
  fingerprint: sha256:73052d951e0c4b6f8a1d2e3f4a5b6c7d8e9f0a1b2c3d4e5f6a7b8c9d0e1f2a3b
  subject:
    apiVersion: apps/v1
    kind: Deployment
    namespace: shop
    name: checkout
    uid: 1e9b6a3c-8f24-4c7e-a1d2-5c3b7e9f0a41
  reason: OOMKilled
  signalClass: Memory
  container: app
