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
  name: sensitivedatafindings.stanch.dev
spec:
  group: stanch.dev
  names:
    categories:
    - stanch
    kind: SensitiveDataFinding
    plural: sensitivedatafindings
    shortNames:
    - sdf
    singular: sensitivedatafinding
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.subject.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.subject.name
      name: Subject
      type: string
    - jsonPath: .spec.source
      name: Source
      type: string
    - jsonPath: .spec.kinds
      name: Kinds
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A workload has shown a secret. It blocks that workload's incidents until a
          person has looked.
        properties:
          spec:
            description: What was found, and where. Only `acknowledgement` can be edited.
            properties:
              acknowledgement:
                description: A person's answer. Once it is set, the finding blocks nothing.
                properties:
                  by:
                    description: Who looked.
                    maxLength: 256
                    type: string
                  falsePositive:
                    default: false
                    description: True if it was no secret.
                    type: boolean
                  note:
                    description: What they found, or did about it.
                    maxLength: 2048
                    type: string
                type: object
              kinds:
                description: The sorts of secret.
                items:
                  description: The sort of secret that was found.
                  enum:
                  - PrivateKey
                  - CloudKey
                  - GitToken
                  - ChatToken
                  - WebhookUrl
                  - Jwt
                  - UrlPassword
                  - AuthorizationHeader
                  - ApiToken
                  - Password
                  - CardNumber
                  type: string
                maxItems: 32
                minItems: 1
                type: array
              source:
                description: Where it showed.
                enum:
                - Event
                - Status
                - Alert
                - Log
                - Spec
                type: string
              subject:
                description: The workload that showed the secret.
                properties:
                  apiVersion:
                    description: The object's API version, such as apps/v1.
                    maxLength: 253
                    minLength: 1
                    pattern: >-
                      ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?v[0-9]+((alpha|beta)[0-9]+)?$
                    type: string
                  kind:
                    description: The object's kind.
                    maxLength: 63
                    minLength: 1
                    pattern: ^[A-Z][A-Za-z0-9]*$
                    type: string
                  name:
                    description: The object's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  namespace:
                    description: The object's namespace. Left out for a cluster-scoped object.
                    maxLength: 63
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  uid:
                    description: The object's UID.
                    maxLength: 36
                    pattern: ^[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
            required:
            - kinds
            - source
            - subject
            type: object
            x-kubernetes-validations:
            - message: only acknowledgement can be edited
              rule: >-
                self.subject == oldSelf.subject && self.source == oldSelf.source && self.kinds
                == oldSelf.kinds
          status:
            description: Whether the finding still blocks.
            properties:
              conditions:
                description: What the finding has done.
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
              phase:
                default: Active
                description: Active until a person has looked.
                enum:
                - Active
                - Acknowledged
                - FalsePositive
                type: string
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
