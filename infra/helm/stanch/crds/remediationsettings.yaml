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
  name: remediationsettings.stanch.dev
spec:
  group: stanch.dev
  names:
    categories:
    - stanch
    kind: RemediationSettings
    plural: remediationsettings
    singular: remediationsettings
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.paused
      name: Paused
      type: boolean
    - jsonPath: .spec.maxConcurrentRemediations
      name: Max-Concurrent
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
        description: Stanch's cluster-wide settings. There is one, named default.
        properties:
          spec:
            description: The cluster-wide settings.
            properties:
              allowedHosts:
                description: >-
                  The hosts from which remote kustomize bases and Helm charts may be fetched for
                  rendering.
                items:
                  maxLength: 259
                  pattern: ^[a-z0-9.-]+(:[0-9]+)?$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              clusterName:
                description: >-
                  What messages, pages and pull requests call this cluster. Without it, the start
                  of the UID of kube-system.
                maxLength: 100
                pattern: ^[A-Za-z0-9][A-Za-z0-9._:/-]*$
                type: string
              maxAnalysesPerDay:
                default: 100
                description: How many investigations may use a model in one UTC day. 0 turns the model off.
                format: int64
                maximum: 10000
                minimum: 0
                type: integer
              maxConcurrentRemediations:
                default: 1
                description: How many requests may be between PolicyChecked and a terminal phase.
                format: int64
                maximum: 20
                minimum: 1
                type: integer
              paused:
                default: false
                description: >-
                  Stops every write to a Git host. It is read right before each one. Diagnosis
                  goes on.
                type: boolean
              repositories:
                description: The repositories in which Stanch may open pull requests.
                items:
                  properties:
                    apiURL:
                      description: The root of the host's API, where it is not at the provider's usual place.
                      maxLength: 512
                      pattern: ^https://[a-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9_~-][A-Za-z0-9_.~-]*)+$
                      type: string
                    caBundle:
                      description: PEM certificates of a private authority that signed the host's certificate.
                      maxLength: 65536
                      type: string
                    github:
                      description: Signs in as a GitHub App.
                      properties:
                        appClientID:
                          description: The App's client ID.
                          maxLength: 64
                          minLength: 1
                          type: string
                        installationID:
                          description: The App's installation on the repository.
                          format: int64
                          minimum: 1
                          type: integer
                        signer:
                          description: Where the App's private key is kept.
                          properties:
                            awsKms:
                              description: Signs with a KMS key, as the function's own role.
                              properties:
                                keyID:
                                  description: The key's ARN, ID or alias.
                                  maxLength: 2048
                                  minLength: 1
                                  pattern: ^[A-Za-z0-9:/_-]+$
                                  type: string
                              required:
                              - keyID
                              type: object
                            azureKeyVault:
                              description: Signs with a Key Vault key, through workload identity.
                              properties:
                                keyID:
                                  description: The key's URL, with or without a version.
                                  maxLength: 2048
                                  pattern: ^https://[a-z0-9-]+\.vault\.azure\.net/keys/[A-Za-z0-9-]+(/[0-9a-f]{32})?$
                                  type: string
                              required:
                              - keyID
                              type: object
                            privateKeySecretRef:
                              description: Signs with the App's PEM key from a Secret, for a cluster with neither of those.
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
                          type: object
                          x-kubernetes-validations:
                          - message: "a signer must be configured: exactly one of azureKeyVault, awsKms and privateKeySecretRef"
                            rule: "[has(self.azureKeyVault), has(self.awsKms), has(self.privateKeySecretRef)].exists_one(isSet, isSet)"
                      required:
                      - appClientID
                      - installationID
                      - signer
                      type: object
                    name:
                      description: The name by which policies refer to the repository.
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    provider:
                      description: The kind of Git host.
                      enum:
                      - GitHub
                      - GitLab
                      - Gitea
                      type: string
                    pullRequests:
                      description: How pull requests in this repository look, and when they may merge unreviewed.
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
                    targetBranch:
                      default: main
                      description: >-
                        The branch that pull requests go to. It must be the one that Flux or Argo CD
                        tracks.
                      maxLength: 255
                      minLength: 1
                      pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)*$
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be a plain branch name, not HEAD, refs/..., stanch/... or one containing
                          '..' or '.lock'
                        rule: "!self.contains('..') && !self.endsWith('.lock') && !self.contains('.lock/') && self != 'HEAD' && !self.startsWith('refs/') && !self.startsWith('stanch/')"
                    tokenSecretRef:
                      description: Signs in with an access token.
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
                    url:
                      description: The HTTPS clone URL, with no credentials. Flux or Argo CD may spell it with SSH.
                      maxLength: 512
                      pattern: ^https://[a-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9_~-][A-Za-z0-9_.~-]*)+$
                      type: string
                    webhookSecretRef:
                      description: >-
                        The secret with which the host signs its webhook calls. Without it, Stanch only
                        polls.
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
                  required:
                  - name
                  - provider
                  - url
                  type: object
                  x-kubernetes-validations:
                  - message: github may be set only if provider is GitHub
                    rule: "!has(self.github) || self.provider == 'GitHub'"
                  - message: exactly one of github and tokenSecretRef must be set
                    rule: has(self.github) != has(self.tokenSecretRef)
                  - message: >-
                      a GitHub repository URL must be https://<host>/<owner>/<repo> in lower case,
                      without .git
                    rule: >-
                      self.provider != 'GitHub' ||
                      (self.url.matches('^https://[^/]+/[a-z0-9_-]+/[a-z0-9_.-]+$') && !self.url.endsWith('.git'))
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: repository URLs must be unique
                  rule: self.all(r, self.exists_one(s, s.url == r.url))
            type: object
          status:
            description: Whether the settings are usable, and who holds the shared limits.
            properties:
              claims:
                description: The requests that hold a remediation slot or the lock on a target.
                items:
                  properties:
                    claimedAt:
                      description: When the claim was last made.
                      format: date-time
                      type: string
                    name:
                      description: The request's name.
                      type: string
                    namespace:
                      description: The request's namespace.
                      type: string
                    uid:
                      description: The request's UID.
                      type: string
                  required:
                  - claimedAt
                  - name
                  - namespace
                  - uid
                  type: object
                type: array
              conditions:
                description: "`Ready`, which names any repository or signer that cannot be reached, and `RenderersFound`."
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
        - message: there is one RemediationSettings and it is named default
          rule: self.metadata.name == 'default'
    served: true
    storage: true
    subresources:
      status: {}
