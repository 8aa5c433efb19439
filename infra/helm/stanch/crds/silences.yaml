# Generated from shared/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
    meta.helm.sh/release-name: stanch
    meta.helm.sh/release-namespace: stanch-system
  labels:
    app.kubernetes.io/managed-by: Helm
  name: silences.stanch.dev
spec:
  group: stanch.dev
  names:
    categories:
    - stanch
    kind: Silence
    plural: silences
    singular: silence
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.selector
      name: Selector
      type: string
    - jsonPath: .spec.until
      name: Until
      type: string
    - jsonPath: .spec.by
      name: By
      type: string
    - jsonPath: .spec.note
      name: Note
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Mutes messages and proposals for the incidents that it selects. Detection and
          diagnosis go on.
        properties:
          spec:
            description: What is muted, and until when.
            properties:
              by:
                description: Who asked for it.
                maxLength: 256
                type: string
              note:
                description: Why.
                maxLength: 1024
                type: string
              selector:
                description: The incidents that are muted.
                minProperties: 1
                properties:
                  incident:
                    description: The Incident's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: The subject's namespace. `*` mutes the whole cluster.
                    maxLength: 253
                    minLength: 1
                    type: string
                  reason:
                    description: The reason that Kubernetes gave.
                    maxLength: 253
                    minLength: 1
                    type: string
                  severity:
                    description: This severity and those below it.
                    enum:
                    - Low
                    - Medium
                    - High
                    - Critical
                    - null
                    type: string
                  signalClass:
                    description: The kind of fault.
                    enum:
                    - Memory
                    - CrashLoop
                    - ImagePull
                    - ContainerConfig
                    - Probe
                    - Scheduling
                    - Volume
                    - Eviction
                    - Quota
                    - Rollout
                    - Job
                    - Autoscaler
                    - Node
                    - Delivery
                    - Alert
                    - Other
                    - null
                    type: string
                  workload:
                    description: The subject's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  workloadKind:
                    description: The subject's kind.
                    maxLength: 253
                    minLength: 1
                    type: string
                type: object
              until:
                description: When the silence ends.
                format: date-time
                type: string
            required:
            - selector
            - until
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
