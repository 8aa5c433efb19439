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
  name: srewatches.stanch.dev
spec:
  group: stanch.dev
  names:
    categories:
    - stanch
    kind: SREWatch
    plural: srewatches
    singular: srewatch
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.watchedPods
      name: Pods
      type: integer
    - jsonPath: .status.openIncidents
      name: Open-Incidents
      type: integer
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
          Selects the workloads that Stanch looks after. Their incidents live in its
          namespace.
        properties:
          spec:
            description: "What is watched. An empty spec selects all that the SREWatch may cover: the whole cluster from stanch-system, and its own namespace from anywhere else."
            properties:
              detectionPolicyRef:
                description: >-
                  The DetectionPolicy to use. Without it, the one named default, or else the
                  built-in values.
                maxLength: 253
                minLength: 1
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              excludeNamespaces:
                description: Never these namespaces.
                items:
                  maxLength: 63
                  minLength: 1
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: set
              investigationPolicyRef:
                description: >-
                  The InvestigationPolicy to use. Without it, the one named default, or else the
                  built-in values.
                maxLength: 253
                minLength: 1
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              namespaceSelector:
                description: Only namespaces with these labels.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              namespaces:
                description: >-
                  Only these namespaces. Naming any leaves out nodes and other cluster-scoped
                  objects.
                items:
                  maxLength: 63
                  minLength: 1
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: set
              notificationChannelRefs:
                description: >-
                  The NotificationChannels to tell. Without any, every channel whose `default` is
                  true.
                items:
                  maxLength: 253
                  minLength: 1
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: set
              selector:
                description: Only workloads with these labels, on themselves or on their pods.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
            type: object
          status:
            description: What the SREWatch covers now.
            properties:
              conditions:
                description: "`Ready`, which names any policy, channel, namespace or selector that cannot be used."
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
              detectionPolicy:
                description: The DetectionPolicy in force. Absent where the built-in values are.
                type: string
              investigationPolicy:
                description: The InvestigationPolicy in force. Absent where the built-in values are.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              openIncidents:
                description: How many of its incidents are not yet Resolved.
                format: int64
                minimum: 0
                type: integer
              wakeAt:
                additionalProperties:
                  format: date-time
                  type: string
                description: When each function must next look at this object.
                maxProperties: 16
                type: object
              watchedPods:
                description: How many pods it looks after, not counting those that another SREWatch wins.
                format: int64
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
