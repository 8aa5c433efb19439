# Stanch creates findings. A person adds the acknowledgement, with `stanch ack` or kubectl.
apiVersion: stanch.dev/v1alpha1
kind: SensitiveDataFinding
metadata:
  name: checkout-3f9a61c07b
  namespace: stanch-system
  labels:
    stanch.dev/workload: checkout
    stanch.dev/workload-kind: Deployment
spec:
  subject: {apiVersion: apps/v1, kind: Deployment, namespace: shop, name: checkout}
  source: Log
  kinds: [UrlPassword]
  acknowledgement:
    falsePositive: false
    note: The database password was rotated.
