apiVersion: stanch.dev/v1alpha1
kind: RemediationPolicy
metadata:
  name: shop
spec:
  targets:
    namespaces: [shop]
  actions:
    - type: SetContainerMemoryLimit
      setContainerMemoryLimit: {min: 64Mi, max: 4Gi, maxIncreasePercent: 50}
    - type: AdjustHpaMaxReplicas
      adjustHpaMaxReplicas: {max: 30}
    - type: AdjustKedaMaxReplicas
      adjustKedaMaxReplicas: {max: 50}
    - type: RollbackImage
      rollbackImage: {maxRolloutAge: 24h}
  gitOps:
    repositoryRef: gitops
    allowedPaths: ["apps/production/**"]
  approval: Required
