# Stanch stores evidence as ConfigMaps beside each incident, in any namespace, and RBAC cannot say
# which. Unchecked, that right could change a workload's configuration, or aws-auth.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stanch-config-maps
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [configmaps]
  matchConditions:
    - name: is-stanch
      expression: |
        request.userInfo.username == "system:serviceaccount:stanch-system:stanch"
          || request.userInfo.?groups.orValue([])
            .exists(group, group in ["stanch:triage", "stanch:investigate", "stanch:config"])
  validations:
    - expression: |
        [object, oldObject].all(map, map == null
          || (request.namespace == "stanch-system" && map.metadata.name in ["stanch-watches", "stanch-model-budget"])
          || (map.metadata.name.matches("-(trace|analysis-[0-9a-f]{10})$")
            && map.metadata.?ownerReferences.orValue([])
              .exists(owner, owner.kind == "Incident" && owner.apiVersion.startsWith("stanch.dev/"))))
      reason: Forbidden
      message: Stanch may write only its own ConfigMaps
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stanch-config-maps
spec:
  policyName: stanch-config-maps
  validationActions: [Deny]
