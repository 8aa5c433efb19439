# For whoever is on call: `stanch status`, `explain`, `verdict`, `hold`, `release`, `ack`, `cancel`,
# `end-page` and `silence`. The admission policy narrows the right to write status down to the verdict.
#
# A RoleBinding grants it for one namespace's incidents. Silences need a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stanch-responder
rules:
  - apiGroups: [stanch.dev]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [stanch.dev]
    resources: [incidents, incidents/status, sensitivedatafindings, remediationrequests]
    verbs: [patch, update]
  - apiGroups: [stanch.dev]
    resources: [silences]
    verbs: [create, patch, update, delete]
  # Its UID names a cluster that has no clusterName.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
