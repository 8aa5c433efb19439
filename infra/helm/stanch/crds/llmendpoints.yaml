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
  name: llmendpoints.stanch.dev
spec:
  group: stanch.dev
  names:
    categories:
    - stanch
    kind: LLMEndpoint
    plural: llmendpoints
    singular: llmendpoint
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.provider
      name: Provider
      type: string
    - jsonPath: .spec.model
      name: Model
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A model that an InvestigationPolicy may ask where no rule has an answer.
        properties:
          spec:
            description: Where the model is, and how to sign in.
            properties:
              apiKeySecretRef:
                description: The API key, where the server wants one.
                properties:
                  key:
                    default: token
                    description: The key that holds the value.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[A-Za-z0-9_.-]+$
                    type: string
                  name:
                    description: The Secret's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - name
                type: object
              caBundle:
                description: PEM certificates of a private authority that signed the server's certificate.
                maxLength: 65536
                type: string
              healthCheckPeriod:
                default: 5m
                description: How often the endpoint is checked.
                maxLength: 32
                pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                type: string
              maxOutputTokens:
                default: 4096
                description: The most tokens that one reply may have, a reasoning model's thinking included.
                format: int64
                maximum: 65536
                minimum: 64
                type: integer
              model:
                description: >-
                  The model's name; for Azure the deployment's; for Bedrock a model or inference
                  profile ID or ARN.
                maxLength: 200
                minLength: 1
                pattern: ^[A-Za-z0-9/][A-Za-z0-9_.:/@+-]*$
                type: string
              provider:
                description: >-
                  The protocol. `OpenAI` also serves Ollama, vLLM, llama.cpp and other compatible
                  servers.
                enum:
                - OpenAI
                - AzureOpenAI
                - Anthropic
                - Bedrock
                type: string
              region:
                description: The AWS region of a Bedrock model.
                maxLength: 32
                pattern: ^[a-z]+(-[a-z]+)+-[0-9]+$
                type: string
              timeout:
                default: 2m
                description: How long one investigation may spend with the model, over all its calls.
                maxLength: 32
                pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                type: string
              url:
                description: >-
                  The root of the API, such as `http://ollama.ai.svc:11434/v1`. Bedrock needs one
                  only for a private endpoint.
                maxLength: 512
                pattern: ^https?://([A-Za-z0-9.-]+|\[[0-9a-fA-F:]+\])(:[0-9]+)?(/[A-Za-z0-9_.~%/-]*)?$
                type: string
            required:
            - model
            - provider
            type: object
            x-kubernetes-validations:
            - message: url is required
              rule: has(self.url) || self.provider == 'Bedrock'
            - message: region must be set if and only if provider is Bedrock
              rule: has(self.region) == (self.provider == 'Bedrock')
            - message: Bedrock is called as the function's IAM role and takes no apiKeySecretRef
              rule: self.provider != 'Bedrock' || !has(self.apiKeySecretRef)
            - message: healthCheckPeriod must be between 30s and 24h
              rule: >-
                duration(self.healthCheckPeriod) >= duration('30s') &&
                duration(self.healthCheckPeriod) <= duration('24h')
            - message: timeout must be between 1s and 4m
              rule: >-
                duration(self.timeout) >= duration('1s') && duration(self.timeout) <=
                duration('4m')
          status:
            default:
              phase: Unknown
            description: What the last check found.
            properties:
              capabilities:
                description: What the model was seen to accept.
                properties:
                  maxCompletionTokens:
                    description: >-
                      It wants the limit on a reply as `max_completion_tokens`, as OpenAI's reasoning
                      models do.
                    type: boolean
                  structuredOutput:
                    description: It accepts a JSON schema for its answer.
                    type: boolean
                  tools:
                    description: It can call tools.
                    type: boolean
                required:
                - maxCompletionTokens
                - structuredOutput
                - tools
                type: object
              conditions:
                description: "`Ready`, with the problem when it is not true."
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
              lastCheckTime:
                description: When the endpoint was last checked.
                format: date-time
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              phase:
                default: Unknown
                description: Whether the model can be asked. Unknown means that the check could not be made.
                enum:
                - Ready
                - NotReady
                - Unknown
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
