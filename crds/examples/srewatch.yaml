# Every field is optional. An empty spec watches the whole cluster from stanch-system,
# and its own namespace from anywhere else.
apiVersion: stanch.dev/v1alpha1
kind: SREWatch
metadata:
  name: production
  namespace: stanch-system
spec:
  excludeNamespaces: [scratch]
  namespaceSelector:
    matchLabels:
      environment: production
  selector:
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: NotIn, values: [load-test]}
  detectionPolicyRef: default
  investigationPolicyRef: default
