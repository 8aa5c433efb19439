# The same as `stanch silence namespace=shop,workload='checkout*' --for ...`.
apiVersion: stanch.dev/v1alpha1
kind: Silence
metadata:
  name: checkout-load-test
spec:
  selector:
    namespace: shop
    workload: checkout*
  until: "2030-01-01T18:00:00Z"
  note: Load test
