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
  name: investigationpolicies.stanch.dev
spec:
  group: stanch.dev
  names:
    categories:
    - stanch
    kind: InvestigationPolicy
    plural: investigationpolicies
    singular: investigationpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.minSeverityForInvestigation
      name: Min-Severity
      type: string
    - jsonPath: .spec.rules
      name: Rules
      type: string
    - jsonPath: .spec.llmEndpointRef
      name: Model
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          How incidents are investigated. The one named default applies where an SREWatch
          names none.
        properties:
          spec:
            description: How incidents are investigated. Every field has a default.
            properties:
              autoResolve:
                default: true
                description: Whether Stanch resolves an incident that was fixed or has gone quiet.
                type: boolean
              closedIncidentRetentionDays:
                default: 7
                description: Days from Resolved to PostMortemed.
                format: int64
                maximum: 3650
                minimum: 0
                type: integer
              cooldown:
                default: 30m
                description: >-
                  The least time between two investigations of one incident that new signals
                  cause.
                maxLength: 32
                pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                type: string
              llmEndpointRef:
                description: >-
                  The LLMEndpoint to ask where no rule has an answer. Without one, no model is
                  used.
                maxLength: 253
                minLength: 1
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              maxRaisesPerWeek:
                default: 3
                description: >-
                  How often one container's memory limit may be raised in 7 days before a leak is
                  suspected.
                format: int64
                maximum: 20
                minimum: 1
                type: integer
              maxTokensPerDay:
                default: 1000000
                description: >-
                  The most model tokens that the investigations under this policy may use in one
                  UTC day.
                format: int64
                maximum: 1000000000
                minimum: 0
                type: integer
              maxTokensPerInvestigation:
                default: 60000
                description: The most model tokens, in and out, that one investigation may use.
                format: int64
                maximum: 1000000
                minimum: 8000
                type: integer
              minSeverityForInvestigation:
                default: Medium
                description: Incidents below this severity are Suppressed.
                enum:
                - Low
                - Medium
                - High
                - Critical
                type: string
              onSensitiveDataActive:
                default: ManualReviewOnly
                description: >-
                  What an active SensitiveDataFinding on the workload does. `ManualReviewOnly`
                  holds its incidents for a person; `RulesOnly` investigates them without a model.
                enum:
                - ManualReviewOnly
                - RulesOnly
                type: string
              postMortemRetentionDays:
                default: 30
                description: Days from PostMortemed to deletion, with the incident's evidence and requests.
                format: int64
                maximum: 3650
                minimum: 0
                type: integer
              rules:
                default: Enabled
                description: Whether the built-in rules answer before the model is asked.
                enum:
                - Enabled
                - Disabled
                type: string
              verification:
                default:
                  stableFor: 3m
                  timeout: 10m
                description: >-
                  The verification that proposed requests get. Rules lengthen `timeout` where
                  delivery is slow.
                properties:
                  checks:
                    description: Checks to run besides those that the action always gets.
                    items:
                      enum:
                      - DeliveryRevisionApplied
                      - WorkloadHealthy
                      - KedaReady
                      - QueueBacklogDecreasing
                      - NoNewOOMKills
                      type: string
                    maxItems: 8
                    type: array
                    x-kubernetes-list-type: set
                  stableFor:
                    default: 3m
                    description: How long all checks must hold without a lapse.
                    maxLength: 32
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                    type: string
                  timeout:
                    default: 10m
                    description: How long after the merge to wait for delivery and stability.
                    maxLength: 32
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: stableFor must be at least 1m
                  rule: duration(self.stableFor) >= duration('1m')
                - message: timeout must be at most 24h
                  rule: duration(self.timeout) <= duration('24h')
                - message: timeout must be longer than stableFor
                  rule: duration(self.timeout) > duration(self.stableFor)
            type: object
          status:
            description: "The status of a policy: whether it is usable."
            properties:
              conditions:
                description: "`Ready`, with the problem when it is false."
                items:
                  description: One aspect of an object's state, in the standard Kubernetes form.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation that the condition describes.
                      format: int64
                      type: integer
                    reason:
                      description: Why, as one CamelCase word for programs.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: What the condition is about.
                      maxLength: 316
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              wakeAt:
                additionalProperties:
                  format: date-time
                  type: string
                description: When each function must next look at this object.
                maxProperties: 16
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
