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
  name: incidents.stanch.dev
spec:
  group: stanch.dev
  names:
    categories:
    - stanch
    kind: Incident
    plural: incidents
    singular: incident
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.severity
      name: Severity
      type: string
    - jsonPath: .spec.subject.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.subject.name
      name: Subject
      type: string
    - jsonPath: .spec.reason
      name: Reason
      type: string
    - jsonPath: .status.count
      name: Count
      type: integer
    - jsonPath: .status.outcome
      name: Outcome
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.hypothesis.cause
      name: Cause
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One fault of one workload, however often its symptoms repeat.
        properties:
          spec:
            description: What the incident is about. It cannot be edited.
            properties:
              container:
                description: The container that has the fault, where it is one container's.
                maxLength: 63
                minLength: 1
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              fingerprint:
                description: The hash of the cluster, subject, reason, reporter and symptom.
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              reason:
                description: The reason that Kubernetes gave, such as OOMKilled or FailedScheduling.
                maxLength: 128
                minLength: 1
                type: string
              reportingController:
                description: The component that reported the symptom.
                maxLength: 253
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
              subject:
                description: "The object that has the fault: the top owner, where there is one."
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
              symptom:
                description: The symptom, without its variable parts and without secrets.
                maxLength: 1024
                type: string
              type:
                default: Warning
                description: The type of the Event.
                enum:
                - Normal
                - Warning
                type: string
            required:
            - fingerprint
            - reason
            - subject
            type: object
            x-kubernetes-validations:
            - message: spec is immutable; a different symptom is a new Incident
              rule: self == oldSelf
          status:
            default:
              phase: Detected
            description: The incident's state. It holds no logs.
            properties:
              analysisRecords:
                description: The newest stored records of investigations, oldest first.
                items:
                  maxLength: 256
                  minLength: 1
                  type: string
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: Why the incident is in this phase.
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
              count:
                description: How many times the symptom has occurred.
                format: int64
                minimum: 0
                type: integer
              dispatchedAt:
                description: When the incident was last handed to the investigator.
                format: date-time
                type: string
              firstSeen:
                description: When the first symptom was seen.
                format: date-time
                type: string
              hypothesis:
                description: What the last investigation concluded.
                properties:
                  by:
                    description: The rule or model that reached it.
                    maxLength: 256
                    type: string
                  cause:
                    description: The likely cause, in a sentence or two.
                    maxLength: 2048
                    type: string
                  evidence:
                    description: The observations that support it.
                    items:
                      maxLength: 1024
                      type: string
                    maxItems: 12
                    type: array
                  nextStep:
                    description: What to do next.
                    maxLength: 4096
                    type: string
                required:
                - by
                - cause
                - nextStep
                type: object
              investigator:
                description: The investigator that is at work. Another takes over if its heartbeat stops.
                properties:
                  attempt:
                    description: How many investigators have claimed this dispatch, itself included.
                    format: int64
                    minimum: 0
                    type: integer
                  heartbeatAt:
                    description: When it last showed that it is alive.
                    format: date-time
                    type: string
                  id:
                    description: Tells this investigator from any other.
                    maxLength: 64
                    type: string
                required:
                - attempt
                - heartbeatAt
                - id
                type: object
              lastAnalysisTime:
                description: When the last investigation ended. The cooldown counts from here.
                format: date-time
                type: string
              lastSeen:
                description: When the latest symptom was seen.
                format: date-time
                type: string
              latestMessage:
                description: The symptom's latest message, as Kubernetes worded it but without secrets.
                maxLength: 1024
                type: string
              marks:
                description: >-
                  How far each source has been counted, so that none counts twice. Only `detect`
                  reads it.
                maxLength: 65536
                type: string
              notifications:
                description: What each NotificationChannel has been told.
                items:
                  description: What one NotificationChannel has been told of an incident.
                  properties:
                    channel:
                      description: The channel's name.
                      type: string
                    dueAt:
                      description: When that message goes, unless further news comes first.
                      format: date-time
                      type: string
                    failing:
                      description: Whether the workload was failing when the channel last heard of it.
                      type: boolean
                    owedSince:
                      description: Since when it is owed a message.
                      format: date-time
                      type: string
                    severity:
                      description: The severity that it last heard of.
                      enum:
                      - Low
                      - Medium
                      - High
                      - Critical
                      - null
                      type: string
                    thread:
                      description: The open alert or issue, or the Slack thread, that covers the incident.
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
                    threads:
                      description: How many alerts, issues or threads have covered the incident.
                      format: int64
                      minimum: 0
                      type: integer
                    told:
                      description: The news that it has had, oldest first. Each begins with the phase.
                      items:
                        type: string
                      type: array
                  required:
                  - channel
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              outcome:
                description: >-
                  Whether the last investigation proposed a fix or handed the incident to a
                  person.
                enum:
                - Proposed
                - Escalated
                - null
                type: string
              ownership:
                description: Who answers for the workload, and its runbook.
                properties:
                  owner:
                    description: The annotation `stanch.dev/owner`.
                    maxLength: 256
                    type: string
                  runbook:
                    description: The annotation `stanch.dev/runbook`, if it is a web address.
                    maxLength: 500
                    type: string
                type: object
              phase:
                description: Where the incident is.
                enum:
                - Detected
                - Suppressed
                - ManualReviewRequired
                - Investigating
                - Hypothesized
                - Resolved
                - PostMortemed
                type: string
              policyBasis:
                description: >-
                  The RemediationPolicy that the last investigation weighed its fix against. If
                  that policy stopped the fix and then changes, the fix is proposed again.
                properties:
                  action:
                    description: The action that a policy has to allow.
                    enum:
                    - AdjustKedaMaxReplicas
                    - SetContainerMemoryLimit
                    - AdjustHpaMaxReplicas
                    - RollbackImage
                    type: string
                  modelValue:
                    description: "Present if a model picked the action: its value, kept so that the model is not asked again."
                    maxLength: 256
                    type: string
                  policy:
                    description: The policy that covered it, as `name/uid/generation`. Left out if none did.
                    maxLength: 320
                    type: string
                  request:
                    description: The request that was made under it. Left out if none was.
                    maxLength: 253
                    type: string
                required:
                - action
                type: object
              policyRetries:
                description: How often a changed RemediationPolicy has had it investigated again.
                format: int64
                minimum: 0
                type: integer
              reinvestigations:
                description: >-
                  How often new signals have had it investigated again. Each time doubles the
                  cooldown.
                format: int64
                minimum: 0
                type: integer
              relapsedAt:
                description: When the fault last came back while the condition Recovered was True.
                format: date-time
                type: string
              relapses:
                description: The relapses so far. Each makes the next recovery take longer to be believed.
                properties:
                  count:
                    description: How many there have been.
                    format: int64
                    minimum: 0
                    type: integer
                  template:
                    description: A digest of the workload's pod template at the last one.
                    maxLength: 64
                    type: string
                required:
                - count
                type: object
              relatedSymptoms:
                description: >-
                  Other symptoms of the same fault, which would otherwise have been incidents of
                  their own.
                items:
                  maxLength: 320
                  type: string
                maxItems: 8
                type: array
              remediation:
                description: The request that is under way, or else the last to finish.
                properties:
                  change:
                    description: The change that it makes.
                    type: string
                  isRevert:
                    default: false
                    description: Whether it undoes an earlier request.
                    type: boolean
                  message:
                    description: Why, for people.
                    type: string
                  name:
                    description: The request's name.
                    type: string
                  phase:
                    description: Its phase when it last had news.
                    enum:
                    - Pending
                    - PolicyChecked
                    - PRCreated
                    - AwaitingApproval
                    - AutoMergeQueued
                    - Merged
                    - WaitingForDelivery
                    - Verifying
                    - Succeeded
                    - Denied
                    - Failed
                    - Expired
                    - Cancelled
                    - Superseded
                    - NeedsIntervention
                    type: string
                  pullRequestURL:
                    description: Its pull request.
                    type: string
                  reason:
                    description: Why, as one CamelCase word.
                    type: string
                  reminded:
                    default: false
                    description: Whether reviewers have been reminded.
                    type: boolean
                  since:
                    description: When it entered that phase.
                    format: date-time
                    type: string
                required:
                - change
                - name
                - phase
                - since
                type: object
              remediationRequests:
                description: The newest requests made for this incident, oldest first.
                items:
                  maxLength: 63
                  minLength: 1
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
              resolvedAt:
                description: When the incident was resolved. Retention counts from here.
                format: date-time
                type: string
              severity:
                description: How bad it is. It never falls.
                enum:
                - Low
                - Medium
                - High
                - Critical
                - null
                type: string
              timeline:
                description: The newest things that happened, oldest first.
                items:
                  properties:
                    at:
                      description: When it happened.
                      format: date-time
                      type: string
                    message:
                      description: What happened, for people.
                      maxLength: 1024
                      type: string
                    reason:
                      description: "What happened, as one CamelCase word: the new phase, where it changed."
                      maxLength: 128
                      type: string
                  required:
                  - at
                  - message
                  - reason
                  type: object
                maxItems: 32
                type: array
              unsent:
                description: Whether any channel is owed a message.
                type: boolean
              verdict:
                description: How the incident ended. Writing one resolves it.
                properties:
                  by:
                    description: Who decided.
                    maxLength: 256
                    type: string
                  decision:
                    description: People write Confirmed or Rejected. Stanch writes Fixed or Quiet.
                    enum:
                    - Confirmed
                    - Rejected
                    - Fixed
                    - Quiet
                    type: string
                  note:
                    description: Why.
                    maxLength: 2048
                    type: string
                required:
                - decision
                type: object
              wakeAt:
                additionalProperties:
                  format: date-time
                  type: string
                description: When each function must next look at this incident.
                maxProperties: 16
                type: object
            required:
            - phase
            type: object
            x-kubernetes-validations:
            - message: >-
                Detected can only be followed by Suppressed, ManualReviewRequired,
                Investigating, Resolved
              rule: >-
                oldSelf.phase != 'Detected' || self.phase in ['Detected', 'Suppressed',
                'ManualReviewRequired', 'Investigating', 'Resolved']
            - message: Suppressed can only be followed by Detected, Investigating, Resolved
              rule: >-
                oldSelf.phase != 'Suppressed' || self.phase in ['Suppressed', 'Detected',
                'Investigating', 'Resolved']
            - message: ManualReviewRequired can only be followed by Detected, Resolved
              rule: >-
                oldSelf.phase != 'ManualReviewRequired' || self.phase in
                ['ManualReviewRequired', 'Detected', 'Resolved']
            - message: Investigating can only be followed by Hypothesized, Resolved
              rule: >-
                oldSelf.phase != 'Investigating' || self.phase in ['Investigating',
                'Hypothesized', 'Resolved']
            - message: Hypothesized can only be followed by Investigating, Resolved
              rule: >-
                oldSelf.phase != 'Hypothesized' || self.phase in ['Hypothesized',
                'Investigating', 'Resolved']
            - message: Resolved can only be followed by PostMortemed
              rule: oldSelf.phase != 'Resolved' || self.phase in ['Resolved', 'PostMortemed']
            - message: PostMortemed is terminal
              rule: oldSelf.phase != 'PostMortemed' || self.phase in ['PostMortemed']
            - message: severity never falls
              rule: "!has(oldSelf.severity) || (has(self.severity) && {'Low': 0, 'Medium': 1, 'High': 2, 'Critical': 3}[self.severity] >= {'Low': 0, 'Medium': 1, 'High': 2, 'Critical': 3}[oldSelf.severity])"
            - message: Resolved needs a verdict
              rule: "!(self.phase in ['Resolved', 'PostMortemed']) || has(self.verdict)"
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.subject.namespace
    - jsonPath: .status.phase
    - jsonPath: .status.remediation.name
    - jsonPath: .status.unsent
    served: true
    storage: true
    subresources:
      status: {}
