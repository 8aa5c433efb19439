# What each part of Stanch may do. The chart and `stanch install` both apply this file.
#
# A function acts as the group stanch:<function>. With `mode: embedded` the chart gives every binding
# to the one ServiceAccount instead. No rule here writes a workload, and config-map-policy.yaml
# narrows the right to write ConfigMaps down to Stanch's own.

# Every function that reads a queue.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: stanch-function }
rules:
  - apiGroups: [stanch.dev]
    resources: ["*"]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: stanch-function }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stanch-function }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:detect" }
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:triage" }
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:investigate" }
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:policy" }
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:pull-request" }
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:verify" }
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:notify" }
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:config" }
---
# Workloads, and what delivers them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: stanch-workload-reader }
rules:
  - apiGroups: [""]
    resources: [pods, events, nodes, namespaces, persistentvolumeclaims, services]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets, controllerrevisions]
    verbs: [get, list]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list]
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [get, list]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [get, list]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories, helmrepositories, helmcharts, ocirepositories, buckets]
    verbs: [get, list]
  - apiGroups: [argoproj.io]
    resources: [applications, applicationsets]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: stanch-workload-reader }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stanch-workload-reader }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:detect" }
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:triage" }
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:investigate" }
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:policy" }
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:pull-request" }
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:verify" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: stanch-forwarder }
rules:
  - apiGroups: [stanch.dev]
    resources: ["*"]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods, events, nodes]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [list, watch]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [list, watch]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories]
    verbs: [list, watch]
  - apiGroups: [argoproj.io]
    resources: [applications]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: stanch-forwarder }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stanch-forwarder }
subjects:
  - { kind: ServiceAccount, namespace: stanch-system, name: stanch-forwarder }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: stanch-forwarder, namespace: stanch-system }
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [stanch-watches]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: stanch-forwarder, namespace: stanch-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: stanch-forwarder }
subjects:
  - { kind: ServiceAccount, namespace: stanch-system, name: stanch-forwarder }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: stanch-detect }
rules:
  - apiGroups: [stanch.dev]
    resources: [incidents, sensitivedatafindings]
    verbs: [create]
  - apiGroups: [stanch.dev]
    resources: [incidents/status]
    verbs: [update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: stanch-detect }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stanch-detect }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:detect" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: stanch-triage }
rules:
  - apiGroups: [stanch.dev]
    resources: [incidents, remediationrequests]
    verbs: [patch, delete]
  - apiGroups: [stanch.dev]
    resources: [sensitivedatafindings]
    verbs: [delete]
  - apiGroups: [stanch.dev]
    resources: [incidents/status, sensitivedatafindings/status, remediationrequests/status]
    verbs: [update, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: stanch-triage }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stanch-triage }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:triage" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: stanch-triage, namespace: stanch-system }
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [stanch-model-budget]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: stanch-triage, namespace: stanch-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: stanch-triage }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:triage" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: stanch-investigate }
rules:
  - apiGroups: [stanch.dev]
    resources: [remediationrequests, sensitivedatafindings]
    verbs: [create]
  - apiGroups: [stanch.dev]
    resources: [incidents/status, llmendpoints/status]
    verbs: [update, patch]
  - apiGroups: [""]
    resources: [pods/log, persistentvolumes]
    verbs: [get]
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: stanch-investigate }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stanch-investigate }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:investigate" }
---
# It and pull-request read the ConfigMaps from which Flux takes values.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: stanch-policy }
rules:
  - apiGroups: [stanch.dev]
    resources: [remediationrequests/status, remediationpolicies/status, remediationsettings/status]
    verbs: [update, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: stanch-policy }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stanch-policy }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:policy" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: stanch-pull-request }
rules:
  - apiGroups: [stanch.dev]
    resources: [remediationrequests]
    verbs: [patch]
  - apiGroups: [stanch.dev]
    resources: [remediationrequests/status]
    verbs: [update, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: stanch-pull-request }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stanch-pull-request }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:pull-request" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: stanch-verify }
rules:
  - apiGroups: [stanch.dev]
    resources: [remediationrequests]
    verbs: [create]
  - apiGroups: [stanch.dev]
    resources: [remediationrequests/status]
    verbs: [update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: stanch-verify }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stanch-verify }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:verify" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: stanch-notify }
rules:
  - apiGroups: [stanch.dev]
    resources: [incidents/status, notificationchannels/status]
    verbs: [update, patch]
  # For the labels by which a channel finds its incidents, and the finalizer that closes an alert.
  - apiGroups: [stanch.dev]
    resources: [incidents]
    verbs: [patch]
  # Its UID names a cluster that has no clusterName.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: stanch-notify }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stanch-notify }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:notify" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: stanch-config }
rules:
  - apiGroups: [stanch.dev]
    resources: [srewatches/status, detectionpolicies/status, investigationpolicies/status]
    verbs: [update, patch]
  - apiGroups: [""]
    resources: [pods, namespaces]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: stanch-config }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stanch-config }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:config" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: stanch-config, namespace: stanch-system }
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [stanch-watches]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: stanch-config, namespace: stanch-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: stanch-config }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:config" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: stanch-webhook }
rules:
  - apiGroups: [stanch.dev]
    resources: [remediationsettings]
    verbs: [get]
  - apiGroups: [stanch.dev]
    resources: [remediationrequests]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: stanch-webhook }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stanch-webhook }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:webhook" }
---
# The chart adds the names under `secrets` in its values. An empty list would grant every Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: stanch-git-secrets, namespace: stanch-system, labels: { stanch.dev/secrets: git } }
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [stanch-git]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: stanch-git-secrets, namespace: stanch-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: stanch-git-secrets }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:policy" }
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:pull-request" }
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:verify" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: stanch-webhook-secrets, namespace: stanch-system, labels: { stanch.dev/secrets: webhook } }
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [stanch-webhook]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: stanch-webhook-secrets, namespace: stanch-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: stanch-webhook-secrets }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:webhook" }
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:policy" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: stanch-alertmanager-secrets, namespace: stanch-system }
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [stanch-alertmanager]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: stanch-alertmanager-secrets, namespace: stanch-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: stanch-alertmanager-secrets }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:webhook" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: stanch-model-secrets, namespace: stanch-system, labels: { stanch.dev/secrets: model } }
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [stanch-model]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: stanch-model-secrets, namespace: stanch-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: stanch-model-secrets }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:investigate" }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: stanch-notify-secrets, namespace: stanch-system, labels: { stanch.dev/secrets: notify } }
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [stanch-notify]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: stanch-notify-secrets, namespace: stanch-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: stanch-notify-secrets }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stanch:notify" }
---
# For people. It is not aggregated into `view`, as incidents quote logs from other namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: stanch-viewer }
rules:
  - apiGroups: [stanch.dev]
    resources: ["*"]
    verbs: [get, list, watch]
