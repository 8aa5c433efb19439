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
  name: detectionpolicies.stanch.dev
spec:
  group: stanch.dev
  names:
    categories:
    - stanch
    kind: DetectionPolicy
    plural: detectionpolicies
    singular: detectionpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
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
          What opens an incident. The one named default applies where an SREWatch names
          none.
        properties:
          spec:
            description: Thresholds and ignores. Every field has a default.
            properties:
              ignore:
                default: []
                description: A symptom that matches any entry opens no incident and is not counted.
                items:
                  description: >-
                    Matches a symptom if every field that is set matches. In text, `*` stands for
                    anything.
                  minProperties: 1
                  properties:
                    class:
                      description: The symptom's class.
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
                    container:
                      description: The container's name.
                      maxLength: 63
                      minLength: 1
                      type: string
                    kind:
                      description: The workload's kind.
                      maxLength: 63
                      minLength: 1
                      type: string
                    message:
                      description: Text anywhere in the message.
                      maxLength: 256
                      minLength: 1
                      type: string
                    name:
                      description: The workload's name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      description: The workload's namespace.
                      maxLength: 63
                      minLength: 1
                      type: string
                    reason:
                      description: The reason, such as FailedScheduling, or an alert's name.
                      maxLength: 128
                      minLength: 1
                      type: string
                  type: object
                maxItems: 128
                type: array
              lookback:
                default: 1h
                description: >-
                  A container that was killed longer ago than this, and has run since, opens
                  nothing.
                maxLength: 32
                pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                type: string
              startupGrace:
                default: 2m
                description: How long after a container starts its probes may fail.
                maxLength: 32
                pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                type: string
              thresholds:
                default: []
                description: Replaces the built-in thresholds of a class.
                items:
                  properties:
                    class:
                      description: The class that this entry is for.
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
                      type: string
                    for:
                      description: How long the symptom must have lasted.
                      maxLength: 32
                      pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                      type: string
                    minCount:
                      description: How often the symptom must have occurred, over the whole workload.
                      format: int64
                      maximum: 1000000
                      minimum: 1
                      type: integer
                    severity:
                      description: The severity to give, however much of the workload is down.
                      enum:
                      - Low
                      - Medium
                      - High
                      - Critical
                      - null
                      type: string
                  required:
                  - class
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - class
                x-kubernetes-list-type: map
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
