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
  name: notificationchannels.stanch.dev
spec:
  group: stanch.dev
  names:
    categories:
    - stanch
    kind: NotificationChannel
    plural: notificationchannels
    singular: notificationchannel
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.lastSentAt
      name: Last-Sent
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A chat room, pager, webhook or issue tracker that is told of incidents.
        properties:
          spec:
            description: Where messages go, and which.
            properties:
              caBundle:
                description: PEM certificates of a private authority that signed the receiver's certificate.
                maxLength: 65536
                type: string
              default:
                default: true
                description: Whether the channel serves every SREWatch that names no channels.
                type: boolean
              digest:
                default:
                  above: 3
                  interval: 5m
                description: When many messages become one.
                properties:
                  above:
                    default: 3
                    description: >-
                      More incidents than this at once, or twice as many in one interval, make a
                      digest.
                    format: int64
                    maximum: 20
                    minimum: 1
                    type: integer
                  interval:
                    default: 5m
                    description: >-
                      How long after a digest the next message waits, unless it is more severe or
                      Critical. On PagerDuty, how long a page takes in further faults of its cause.
                    maxLength: 32
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+)$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: interval must be between 10s and 24h
                  rule: >-
                    duration(self.interval) >= duration('10s') && duration(self.interval) <=
                    duration('24h')
              gitIssue:
                description: Issues in a repository.
                properties:
                  apiURL:
                    description: The root of the host's API, where it is not at the provider's usual place.
                    maxLength: 512
                    pattern: ^https://[a-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9_~-][A-Za-z0-9_.~-]*)+$
                    type: string
                  provider:
                    description: The kind of Git host.
                    enum:
                    - GitHub
                    - GitLab
                    - Gitea
                    type: string
                  tokenSecretRef:
                    description: A token that may write issues and nothing else.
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
                    description: The HTTPS URL of the repository whose issues are used.
                    maxLength: 512
                    pattern: ^https://[a-z0-9.-]+(:[0-9]+)?(/[A-Za-z0-9_~-][A-Za-z0-9_.~-]*)+$
                    type: string
                required:
                - provider
                - tokenSecretRef
                - url
                type: object
              minSeverity:
                description: >-
                  Incidents below this severity are left out. High for PagerDuty, otherwise
                  Medium.
                enum:
                - Low
                - Medium
                - High
                - Critical
                - null
                type: string
              namespaceSelector:
                description: Only the incidents of workloads in namespaces with these labels.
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
              pagerDuty:
                description: A PagerDuty service, through the Events API v2.
                properties:
                  routingKeySecretRef:
                    description: The service's integration key, of 32 characters.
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
                    default: https://events.pagerduty.com/v2/enqueue
                    description: >-
                      The Events API. Accounts in the EU use
                      `https://events.eu.pagerduty.com/v2/enqueue`.
                    maxLength: 512
                    pattern: ^https?://[^@\s]+$
                    type: string
                required:
                - routingKeySecretRef
                type: object
              selector:
                description: >-
                  Only the incidents of workloads with these labels, on themselves or on their
                  pod template.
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
              slack:
                description: A Slack incoming webhook, or a Slack app's bot.
                properties:
                  bot:
                    description: A bot, which keeps one thread for each incident and updates its first message.
                    properties:
                      apiURL:
                        default: https://slack.com/api
                        description: The root of Slack's Web API. GovSlack uses `https://slack-gov.com/api`.
                        maxLength: 512
                        pattern: ^https?://[^@\s]+$
                        type: string
                      channel:
                        description: The ID or name of a Slack channel that the bot has been invited to.
                        maxLength: 100
                        minLength: 1
                        type: string
                      tokenSecretRef:
                        description: The bot's token, with the scope `chat:write`.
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
                    - channel
                    - tokenSecretRef
                    type: object
                  urlSecretRef:
                    description: >-
                      An incoming webhook's URL, which is a credential. Each piece of news is a new
                      message.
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
                - message: exactly one of urlSecretRef and bot must be set
                  rule: has(self.urlSecretRef) != has(self.bot)
              type:
                description: The kind of channel. The member of the same name holds its settings.
                enum:
                - Slack
                - PagerDuty
                - Webhook
                - GitIssue
                type: string
              webhook:
                description: Any HTTP receiver, Microsoft Teams or Discord.
                properties:
                  format:
                    default: Generic
                    description: The shape of the body.
                    enum:
                    - Generic
                    - Teams
                    - Discord
                    type: string
                  signingSecretRef:
                    description: The key of the HMAC in the X-Stanch-Signature-256 header.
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
                  urlSecretRef:
                    description: The receiver's URL, which is often a credential.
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
                - urlSecretRef
                type: object
                x-kubernetes-validations:
                - message: the Generic format needs a signingSecretRef
                  rule: self.format != 'Generic' || has(self.signingSecretRef)
            required:
            - type
            type: object
            x-kubernetes-validations:
            - message: slack must be set if and only if type is Slack
              rule: (self.type == 'Slack') == has(self.slack)
            - message: pagerDuty must be set if and only if type is PagerDuty
              rule: (self.type == 'PagerDuty') == has(self.pagerDuty)
            - message: webhook must be set if and only if type is Webhook
              rule: (self.type == 'Webhook') == has(self.webhook)
            - message: gitIssue must be set if and only if type is GitIssue
              rule: (self.type == 'GitIssue') == has(self.gitIssue)
          status:
            description: Whether the channel works, and what it has lately sent.
            properties:
              conditions:
                description: "`Ready`, which names what is wrong with the settings or the last delivery."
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
              delivered:
                description: How many messages have been delivered.
                format: int64
                minimum: 0
                type: integer
              failures:
                description: How many attempts have failed since the last delivery.
                format: int64
                minimum: 0
                type: integer
              lastDigest:
                description: The last digest, which holds back further messages for one interval.
                properties:
                  at:
                    description: When it was delivered.
                    format: date-time
                    type: string
                  severity:
                    description: The highest severity in it.
                    enum:
                    - Low
                    - Medium
                    - High
                    - Critical
                    type: string
                required:
                - at
                - severity
                type: object
              lastSentAt:
                description: When a message was last delivered.
                format: date-time
                type: string
              mutedBy:
                description: >-
                  A hash of the silences that were in force, while any of them holds a message
                  back.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              recent:
                description: When the messages of the last interval were delivered.
                items:
                  description: >-
                    Time is a wrapper around time.Time which supports correct marshaling to YAML
                    and JSON.  Wrappers are provided for many of the factory methods that the time
                    package offers.
                  format: date-time
                  type: string
                maxItems: 64
                type: array
              recentPages:
                description: The pages of the last interval, which faults of the same cause join.
                items:
                  properties:
                    at:
                      description: When it was opened.
                      format: date-time
                      type: string
                    cause:
                      description: >-
                        A hash of the cause that its faults share. Left out where no other fault can
                        share it.
                      type: string
                    critical:
                      description: Whether its faults are Critical.
                      type: boolean
                    thread:
                      description: Its alert.
                      properties:
                        key:
                          description: PagerDuty's dedup key, or the marker in the issue's body.
                          type: string
                        message:
                          description: >-
                            The first message of a Slack thread, as its channel's ID, a slash and its
                            timestamp.
                          type: string
                        shared:
                          default: false
                          description: Whether it may cover other incidents too, so that it ends with the last of them.
                          type: boolean
                        since:
                          description: A time before which it did not exist.
                          format: date-time
                          type: string
                      required:
                      - key
                      - since
                      type: object
                  required:
                  - at
                  - critical
                  - thread
                  type: object
                maxItems: 64
                type: array
              retryAt:
                description: When a failed delivery is tried again.
                format: date-time
                type: string
              round:
                description: The last round of sending. Whoever raises its number is the only one to send.
                properties:
                  number:
                    description: How many rounds have begun.
                    format: int64
                    minimum: 0
                    type: integer
                  until:
                    description: When another sender may take over. Left out once the round has ended.
                    format: date-time
                    type: string
                required:
                - number
                type: object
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
