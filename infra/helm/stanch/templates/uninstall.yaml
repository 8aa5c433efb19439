{{- /*
Runs once the functions have lost their rights, so that none can put a finalizer back.
*/}}
{{- define "stanch.uninstall" -}}
name: stanch-uninstall
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "stanch.uninstall" . | nindent 2 }}
  namespace: stanch-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "stanch.uninstall" . | nindent 2 }}
rules:
  - apiGroups: [stanch.dev]
    resources: [incidents, remediationrequests]
    verbs: [list, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [stanch-watches, stanch-model-budget]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "stanch.uninstall" . | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stanch-uninstall }
subjects:
  - { kind: ServiceAccount, namespace: stanch-system, name: stanch-uninstall }
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "stanch.uninstall" . | nindent 2 }}
    helm.sh/hook-weight: "1"
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
  namespace: stanch-system
spec:
  # Under Helm's five minutes, so that Helm sees the failure and removes these objects.
  activeDeadlineSeconds: 180
  backoffLimit: 2
  template:
    spec:
      serviceAccountName: stanch-uninstall
      restartPolicy: Never
      {{- include "stanch.pod" . | nindent 6 }}
      containers:
        - name: stanch
          {{- include "stanch.container" (list . "stanch") | nindent 10 }}
          args: [uninstall, --after-helm]
          resources: {{- toYaml .Values.resources.lambda | nindent 12 }}
