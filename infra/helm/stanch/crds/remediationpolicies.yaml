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
  name: remediationpolicies.stanch.dev
spec:
  group: stanch.dev
  names:
    categories:
    - stanch
    kind: RemediationPolicy
    plural: remediationpolicies
    singular: remediationpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targets.namespaces
      name: Namespaces
      type: string
    - jsonPath: .spec.gitOps.repositoryRef
      name: Repository
      type: string
    - jsonPath: .spec.approval
      name: Approval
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
          Allows Stanch to propose certain changes. Editing it supersedes the open
          requests that use it.
        properties:
          spec:
            description: >-
              The actions that are allowed, on which targets, within which bounds, and in
              which files.
            properties:
              actions:
                description: The allowed actions, at most one entry for each type.
                items:
                  properties:
                    adjustHpaMaxReplicas:
                      description: Bounds for a HorizontalPodAutoscaler's `maxReplicas`.
                      properties:
                        max:
                          description: The highest maximum allowed.
                          format: int64
                          maximum: 1000
                          minimum: 1
                          type: integer
                        maxDecreasePercent:
                          default: 0
                          description: >-
                            The largest single decrease, as a percentage of the previous value. 0 allows
                            none.
                          format: int64
                          maximum: 90
                          minimum: 0
                          type: integer
                        maxIncreasePercent:
                          default: 50
                          description: The largest single increase, as a percentage of the previous value.
                          format: int64
                          maximum: 1000
                          minimum: 1
                          type: integer
                        min:
                          default: 1
                          description: The lowest maximum allowed.
                          format: int64
                          maximum: 1000
                          minimum: 1
                          type: integer
                      required:
                      - max
                      type: object
                      x-kubernetes-validations:
                      - message: min must not be greater than max
                        rule: self.min <= self.max
                    adjustKedaMaxReplicas:
                      description: Bounds for a ScaledObject's `maxReplicaCount`.
                      properties:
                        max:
                          description: The highest maximum allowed.
                          format: int64
                          maximum: 1000
                          minimum: 1
                          type: integer
                        maxDecreasePercent:
                          default: 0
                          description: >-
                            The largest single decrease, as a percentage of the previous value. 0 allows
                            none.
                          format: int64
                          maximum: 90
                          minimum: 0
                          type: integer
                        maxIncreasePercent:
                          default: 50
                          description: The largest single increase, as a percentage of the previous value.
                          format: int64
                          maximum: 1000
                          minimum: 1
                          type: integer
                        min:
                          default: 1
                          description: The lowest maximum allowed.
                          format: int64
                          maximum: 1000
                          minimum: 1
                          type: integer
                      required:
                      - max
                      type: object
                      x-kubernetes-validations:
                      - message: min must not be greater than max
                        rule: self.min <= self.max
                    rollbackImage:
                      description: Bounds for image rollbacks.
                      properties:
                        maxRolloutAge:
                          default: 24h
                          description: >-
                            The age of the oldest failing rollout that may be undone. An image that has run
                            for longer may have migrated data that the one before it cannot read.
                          maxLength: 32
                          pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                          type: string
                      type: object
                    setContainerMemoryLimit:
                      description: Bounds for a container's memory limit.
                      properties:
                        max:
                          description: The highest limit allowed.
                          maxLength: 24
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-int-or-string: true
                        maxDecreasePercent:
                          default: 0
                          description: >-
                            The largest single decrease, as a percentage of the previous value. 0 allows
                            none.
                          format: int64
                          maximum: 90
                          minimum: 0
                          type: integer
                        maxIncreasePercent:
                          default: 50
                          description: The largest single increase, as a percentage of the previous value.
                          format: int64
                          maximum: 1000
                          minimum: 1
                          type: integer
                        min:
                          description: The lowest limit allowed.
                          maxLength: 24
                          pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-int-or-string: true
                      required:
                      - max
                      - min
                      type: object
                      x-kubernetes-validations:
                      - message: min must be at least 1Mi
                        rule: quantity(string(self.min)).compareTo(quantity('1Mi')) >= 0
                      - message: max must be at most 1Ti
                        rule: quantity(string(self.max)).compareTo(quantity('1Ti')) <= 0
                      - message: min must not be greater than max
                        rule: quantity(string(self.min)).compareTo(quantity(string(self.max))) <= 0
                    type:
                      description: The allowed action. The member of the same name holds its bounds.
                      enum:
                      - AdjustKedaMaxReplicas
                      - SetContainerMemoryLimit
                      - AdjustHpaMaxReplicas
                      - RollbackImage
                      type: string
                  required:
                  - type
                  type: object
                  x-kubernetes-validations:
                  - message: adjustKedaMaxReplicas must be set if and only if type is AdjustKedaMaxReplicas
                    rule: (self.type == 'AdjustKedaMaxReplicas') == has(self.adjustKedaMaxReplicas)
                  - message: >-
                      setContainerMemoryLimit must be set if and only if type is
                      SetContainerMemoryLimit
                    rule: (self.type == 'SetContainerMemoryLimit') == has(self.setContainerMemoryLimit)
                  - message: adjustHpaMaxReplicas must be set if and only if type is AdjustHpaMaxReplicas
                    rule: (self.type == 'AdjustHpaMaxReplicas') == has(self.adjustHpaMaxReplicas)
                  - message: rollbackImage must be set if and only if type is RollbackImage
                    rule: (self.type == 'RollbackImage') == has(self.rollbackImage)
                maxItems: 4
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              approval:
                default: Required
                description: "`Required`: a person reviews every change. `Optional`: a built-in rule's change may merge unreviewed, if the repository's own rules allow it."
                enum:
                - Required
                - Optional
                type: string
              gitOps:
                description: Where in Git changes may go.
                properties:
                  allowedPaths:
                    description: >-
                      Globs, from the repository's root, of which every touched file must match one.
                      `*` stays within a segment and `**` crosses segments; neither matches a segment
                      that starts with a dot.
                    items:
                      maxLength: 512
                      minLength: 1
                      pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_*][A-Za-z0-9_.*-]*)*$
                      type: string
                      x-kubernetes-validations:
                      - message: must not contain '..'
                        rule: "!self.contains('..')"
                    maxItems: 32
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                  pullRequests:
                    description: Overrides the repository's `pullRequests`, field by field.
                    properties:
                      branchPrefix:
                        description: What the names of Stanch's branches start with. The default is `stanch/`.
                        maxLength: 37
                        type: string
                        x-kubernetes-validations:
                        - message: >-
                            must be the start of a plain branch name and end with /, - or _, as
                            bots/stanch/ does
                          rule: >-
                            self.matches('^[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)*[/_-]$') && !self.contains('..') && !self.contains('.lock/') && !self.startsWith('refs/')
                      commitMessage:
                        description: >-
                          The commit message, with the title's placeholders and {title}, which is the
                          default.
                        maxLength: 2000
                        type: string
                        x-kubernetes-validations:
                        - message: braces may only enclose namespace, name, kind, incident, change, Change or title
                          rule: >-
                            self.matches('^([^{}]|[{](namespace|name|kind|incident|change|Change|title)[}])*$')
                        - message: a commit message is text, and is not blank
                          rule: self.matches('^[[:space:]]*[^[:space:][:cntrl:]]([^[:cntrl:]]|[[:space:]])*$')
                      draft:
                        description: Opens pull requests as drafts, which never merge unreviewed.
                        type: boolean
                      labels:
                        description: Labels to add. Stanch creates none.
                        items:
                          maxLength: 255
                          pattern: ^[^,\s]([^,\r\n]*[^,\s])?$
                          type: string
                        maxItems: 16
                        type: array
                        x-kubernetes-list-type: set
                      mergeWindows:
                        description: When a change may merge unreviewed. With none, it may at any time.
                        items:
                          properties:
                            days:
                              description: The days on which the window opens. With none, it opens every day.
                              items:
                                enum:
                                - Mon
                                - Tue
                                - Wed
                                - Thu
                                - Fri
                                - Sat
                                - Sun
                                type: string
                              maxItems: 7
                              type: array
                              x-kubernetes-list-type: set
                            end:
                              description: When it closes, as HH:MM. A time before `start` is on the next day.
                              maxLength: 5
                              pattern: ^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$
                              type: string
                            start:
                              description: When it opens, as HH:MM.
                              maxLength: 5
                              pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                              type: string
                            timeZone:
                              description: The time zone of those times, such as Europe/Berlin or UTC.
                              maxLength: 64
                              pattern: ^[A-Z][A-Za-z0-9_+/-]*$
                              type: string
                              x-kubernetes-validations:
                              - message: timeZone must be an IANA name, such as Europe/Berlin
                                rule: self != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
                          required:
                          - end
                          - start
                          - timeZone
                          type: object
                          x-kubernetes-validations:
                          - message: start and end must differ; a whole day is 00:00 to 24:00
                            rule: self.start != self.end
                        maxItems: 14
                        type: array
                      reviewers:
                        description: >-
                          Users to ask for a review, besides those in the workload's stanch.dev/reviewers
                          annotation.
                        items:
                          maxLength: 255
                          pattern: ^@?[A-Za-z0-9_][A-Za-z0-9_.-]*$
                          type: string
                        maxItems: 15
                        type: array
                        x-kubernetes-list-type: set
                      teams:
                        description: Teams to ask for a review. On GitLab, these are groups.
                        items:
                          maxLength: 255
                          pattern: ^@?[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)*$
                          type: string
                        maxItems: 15
                        type: array
                        x-kubernetes-list-type: set
                      title:
                        description: "The title, in which {namespace}, {name}, {kind}, {incident}, {change} and {Change} are filled in. The default is `{namespace}/{name}: {Change}`."
                        maxLength: 120
                        type: string
                        x-kubernetes-validations:
                        - message: braces may only enclose namespace, name, kind, incident, change or Change
                          rule: self.matches('^([^{}]|[{](namespace|name|kind|incident|change|Change)[}])*$')
                        - message: a title is one line of text
                          rule: self.trim() != '' && !self.trim().matches('[[:cntrl:]]')
                    type: object
                  repositoryRef:
                    description: The name of an entry in the RemediationSettings' `repositories`.
                    maxLength: 63
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - allowedPaths
                - repositoryRef
                type: object
              requestNamespaces:
                default:
                - stanch-system
                description: The namespaces whose RemediationRequests may use this policy.
                items:
                  maxLength: 63
                  minLength: 1
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-type: set
              targets:
                description: The objects that the policy covers.
                properties:
                  namespaces:
                    description: The covered namespaces. Each must be named; there is no wildcard.
                    items:
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                  objectSelector:
                    description: Narrows the targets by their own labels.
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
                required:
                - namespaces
                type: object
            required:
            - actions
            - gitOps
            - targets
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
        x-kubernetes-validations:
        - message: name must be at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
