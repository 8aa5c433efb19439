# One repository, and one policy that lets Stanch propose fixes in it. Copy this and edit it.
settings:
  spec:
    repositories:
      - name: fleet
        provider: GitHub
        url: https://github.com/example/fleet
        tokenSecretRef: { name: stanch-git }

policies:
  shop:
    targets: { namespaces: [shop] }
    actions:
      - type: SetContainerMemoryLimit
        setContainerMemoryLimit: { min: 64Mi, max: 2Gi }
      - type: RollbackImage
        rollbackImage: {}
    gitOps:
      repositoryRef: fleet
      allowedPaths: ["apps/production/**"]
