//! Repositories and manifests that scenarios start from.

/// The namespace of the workloads.
pub const SHOP: &str = "shop";

macro_rules! shop_files {
    ($($path:literal),*) => { &[$(($path, include_str!(concat!("../fixtures/shop/", $path)))),*] };
}

/// A base, a production overlay that overrides its limit, and a staging overlay that does not.
pub const SHOP_FILES: &[(&str, &str)] = shop_files![
    "apps/base/checkout.yaml",
    "apps/base/kustomization.yaml",
    "apps/production/kustomization.yaml",
    "apps/production/sizing.yaml",
    "apps/staging/kustomization.yaml"
];

/// The folder that Flux delivers, unless a scenario says otherwise.
pub const PRODUCTION: &str = "apps/production";

/// A policy named `shop` that allows every action in that namespace, after a review.
pub const POLICY: &str = "
apiVersion: stanch.dev/v1alpha1
kind: RemediationPolicy
metadata: {name: shop}
spec:
  targets: {namespaces: [shop]}
  actions:
    - {type: SetContainerMemoryLimit, setContainerMemoryLimit: {min: 64Mi, max: 2Gi}}
    - {type: AdjustKedaMaxReplicas, adjustKedaMaxReplicas: {max: 20}}
    - {type: AdjustHpaMaxReplicas, adjustHpaMaxReplicas: {max: 20}}
    - {type: RollbackImage, rollbackImage: {}}
  gitOps: {repositoryRef: gitops, allowedPaths: ['apps/production/**']}
";

/// Watches the whole cluster, and verifies for the shortest time that the API allows.
pub const WATCH: &str = "
apiVersion: stanch.dev/v1alpha1
kind: SREWatch
metadata: {name: default, namespace: stanch-system}
spec: {}
---
apiVersion: stanch.dev/v1alpha1
kind: InvestigationPolicy
metadata: {name: default}
spec:
  verification: {stableFor: 1m}
";

/// A Deployment in `shop` with one replica and one container, `app`, limited to 256Mi.
pub fn deployment(name: &str) -> String {
    format!(
        "apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
  namespace: {SHOP}
spec:
  selector:
    matchLabels: {{app: {name}}}
  template:
    metadata:
      labels: {{app: {name}}}
    spec:
      containers:
        - name: app
          image: registry.example.com/shop/{name}:1.0
          resources:
            requests: {{memory: 64Mi}}
            limits: {{memory: 256Mi}}
"
    )
}

/// Where [`deployment`] goes in a repository of plain manifests.
pub fn path_of(name: &str) -> String {
    format!("{PRODUCTION}/{name}.yaml")
}

/// A Flux source named `gitops`.
pub fn git_repository(url: &str) -> String {
    format!(
        "
apiVersion: v1
kind: Namespace
metadata: {{name: flux-system}}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {{name: gitops, namespace: flux-system}}
spec: {{url: '{url}', interval: 1m, ref: {{branch: main}}}}
"
    )
}

/// A Flux Kustomization that delivers `path` from [`git_repository`].
pub fn kustomization(name: &str, path: &str) -> String {
    format!(
        "
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {{name: {name}, namespace: flux-system}}
spec: {{path: ./{path}, interval: 1m, prune: true, sourceRef: {{kind: GitRepository, name: gitops}}}}
"
    )
}
