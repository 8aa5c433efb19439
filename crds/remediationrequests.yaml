# Generated from shared/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: remediationrequests.stanch.dev
spec:
  group: stanch.dev
  names:
    categories:
    - stanch
    kind: RemediationRequest
    plural: remediationrequests
    shortNames:
    - rr
    singular: remediationrequest
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.targetRef.name
      name: Target
      type: string
    - jsonPath: .spec.action.type
      name: Action
      type: string
    - jsonPath: .status.pullRequest.url
      name: Pull-Request
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One proposed fix, which becomes a pull request if a RemediationPolicy allows it.
        properties:
          spec:
            description: >-
              The plan. It says what to change; Stanch finds where. It cannot be edited, so a
              review never carries over to a different plan.
            properties:
              action:
                description: The change.
                properties:
                  adjustHpaMaxReplicas:
                    description: Changes `maxReplicas` of a HorizontalPodAutoscaler that KEDA does not own.
                    properties:
                      desiredValue:
                        description: The new maximum.
                        format: int64
                        maximum: 1000
                        minimum: 1
                        type: integer
                      previousValue:
                        description: The maximum that Git must hold now.
                        format: int64
                        maximum: 1000
                        minimum: 1
                        type: integer
                    required:
                    - desiredValue
                    - previousValue
                    type: object
                    x-kubernetes-validations:
                    - message: desiredValue must differ from previousValue
                      rule: self.desiredValue != self.previousValue
                  adjustKedaMaxReplicas:
                    description: Changes `maxReplicaCount` of a KEDA ScaledObject.
                    properties:
                      desiredValue:
                        description: The new maximum.
                        format: int64
                        maximum: 1000
                        minimum: 1
                        type: integer
                      previousValue:
                        description: The maximum that Git must hold now.
                        format: int64
                        maximum: 1000
                        minimum: 1
                        type: integer
                    required:
                    - desiredValue
                    - previousValue
                    type: object
                    x-kubernetes-validations:
                    - message: desiredValue must differ from previousValue
                      rule: self.desiredValue != self.previousValue
                  rollbackImage:
                    description: Puts one container back on the image of its last healthy revision.
                    properties:
                      container:
                        description: The container or init container, by its name in the pod template.
                        maxLength: 63
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      desired:
                        description: The image of the last healthy revision.
                        maxLength: 512
                        minLength: 1
                        pattern: ^[A-Za-z0-9][A-Za-z0-9_./:@-]*$
                        type: string
                      previous:
                        description: The failing image, which Git must hold now.
                        maxLength: 512
                        minLength: 1
                        pattern: ^[A-Za-z0-9][A-Za-z0-9_./:@-]*$
                        type: string
                    required:
                    - container
                    - desired
                    - previous
                    type: object
                    x-kubernetes-validations:
                    - message: desired must differ from previous
                      rule: self.desired != self.previous
                  setContainerMemoryLimit:
                    description: Changes the memory limit of one container.
                    properties:
                      container:
                        description: The container or init container, by its name in the pod template.
                        maxLength: 63
                        minLength: 1
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      desired:
                        description: The new limit.
                        maxLength: 24
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                        x-kubernetes-int-or-string: true
                      desiredPodLimit:
                        description: The pod's new limit, which no container's may exceed.
                        maxLength: 24
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                        x-kubernetes-int-or-string: true
                      desiredRequest:
                        description: The new memory request, which keeps a Guaranteed pod Guaranteed.
                        maxLength: 24
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                        x-kubernetes-int-or-string: true
                      level:
                        description: "Whose limit and request change: the container's (the default), or those in the pod's own `resources`."
                        enum:
                        - Container
                        - Pod
                        - null
                        type: string
                      previous:
                        description: The limit that Git must hold now.
                        maxLength: 24
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                        x-kubernetes-int-or-string: true
                      previousPodLimit:
                        description: >-
                          The pod's own limit that Git must hold now, when it changes with the
                          container's.
                        maxLength: 24
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                        x-kubernetes-int-or-string: true
                      previousRequest:
                        description: The memory request that Git must hold now, when it changes with the limit.
                        maxLength: 24
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                        x-kubernetes-int-or-string: true
                    required:
                    - container
                    - desired
                    - previous
                    type: object
                    x-kubernetes-validations:
                    - message: desired must differ from previous
                      rule: quantity(string(self.desired)).compareTo(quantity(string(self.previous))) != 0
                    - message: previous must be between 1Mi and 1Ti
                      rule: >-
                        quantity(string(self.previous)).compareTo(quantity('1Mi')) >= 0 &&
                        quantity(string(self.previous)).compareTo(quantity('1Ti')) <= 0
                    - message: desired must be between 1Mi and 1Ti
                      rule: >-
                        quantity(string(self.desired)).compareTo(quantity('1Mi')) >= 0 &&
                        quantity(string(self.desired)).compareTo(quantity('1Ti')) <= 0
                    - message: previousRequest and desiredRequest must be set together
                      rule: has(self.previousRequest) == has(self.desiredRequest)
                    - message: "the request may only change to stay equal to the limit: previousRequest must equal previous, and desiredRequest desired"
                      rule: "!has(self.previousRequest) || !has(self.desiredRequest) || (quantity(string(self.previousRequest)).compareTo(quantity(string(self.previous))) == 0 && quantity(string(self.desiredRequest)).compareTo(quantity(string(self.desired))) == 0)"
                    - message: previousPodLimit and desiredPodLimit must be set together
                      rule: has(self.previousPodLimit) == has(self.desiredPodLimit)
                    - message: with level Pod, previous and desired are already the pod's limit
                      rule: "!has(self.desiredPodLimit) || !has(self.level) || self.level == 'Container'"
                  type:
                    description: Which change to make. The member of the same name holds its parameters.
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
              approvalRequired:
                default: true
                description: >-
                  False asks to merge without review. Policy and the repository's rules may still
                  require one.
                type: boolean
              evidence:
                description: The observations that led to the plan. Shown as plain text in the pull request.
                items:
                  maxLength: 1024
                  type: string
                maxItems: 8
                type: array
              incidentRef:
                description: The incident that this plan answers.
                properties:
                  name:
                    description: The Incident's name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  uid:
                    description: The Incident's UID.
                    maxLength: 36
                    pattern: ^[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$
                    type: string
                required:
                - name
                - uid
                type: object
              mode:
                default: GitOps
                description: "How the plan is carried out: always by a pull request."
                enum:
                - GitOps
                type: string
              policyRef:
                description: The RemediationPolicy that must allow the plan.
                maxLength: 63
                minLength: 1
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              rationale:
                description: >-
                  Why the proposer chose this value, and what a reviewer should know. Shown as
                  plain text in the pull request.
                items:
                  maxLength: 1024
                  type: string
                maxItems: 8
                type: array
              revertOf:
                description: The failed request, in the same namespace, that this one exactly undoes.
                maxLength: 253
                minLength: 1
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              targetRef:
                description: The live object that the change is about.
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
                x-kubernetes-validations:
                - message: targetRef.uid is required
                  rule: has(self.uid) && size(self.uid) > 0
                - message: targetRef.namespace is required
                  rule: has(self.__namespace__) && size(self.__namespace__) > 0
              verification:
                default:
                  stableFor: 3m
                  timeout: 10m
                description: When the change counts as a success.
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
            required:
            - action
            - incidentRef
            - policyRef
            - targetRef
            type: object
            x-kubernetes-validations:
            - message: spec is immutable; a changed plan is a new RemediationRequest
              rule: self == oldSelf
            - message: AdjustKedaMaxReplicas can only target a keda.sh ScaledObject
              rule: >-
                self.action.type != 'AdjustKedaMaxReplicas' ||
                (self.targetRef.apiVersion.startsWith('keda.sh/') && self.targetRef.kind == 'ScaledObject')
            - message: >-
                SetContainerMemoryLimit can only target an apps/v1 Deployment, StatefulSet or
                DaemonSet, or a batch/v1 CronJob
              rule: >-
                self.action.type != 'SetContainerMemoryLimit' || (self.targetRef.apiVersion ==
                'apps/v1' && self.targetRef.kind in ['Deployment', 'StatefulSet', 'DaemonSet'])
                || (self.targetRef.apiVersion == 'batch/v1' && self.targetRef.kind == 'CronJob')
            - message: AdjustHpaMaxReplicas can only target a HorizontalPodAutoscaler
              rule: >-
                self.action.type != 'AdjustHpaMaxReplicas' ||
                (self.targetRef.apiVersion.startsWith('autoscaling/') && self.targetRef.kind == 'HorizontalPodAutoscaler')
            - message: RollbackImage can only target an apps/v1 Deployment, StatefulSet or DaemonSet
              rule: >-
                self.action.type != 'RollbackImage' || (self.targetRef.apiVersion == 'apps/v1'
                && self.targetRef.kind in ['Deployment', 'StatefulSet', 'DaemonSet'])
          status:
            default:
              phase: Pending
            description: The request's progress. Only Stanch writes it.
            properties:
              checkedCommit:
                description: The newest commit of the target branch against which the plan was tried.
                pattern: ^[0-9a-f]{40}$
                type: string
              checkedDelivery:
                description: A hash of the Flux or Argo CD specs with which the plan was last tried.
                type: string
              conditions:
                description: >-
                  PolicyAllowed, PlanFresh, PullRequestOpened, ConventionsFollowed, Approved,
                  Delivered and Verified.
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
              deadline:
                description: When the current step gives up.
                format: date-time
                type: string
              edits:
                description: The proven edit.
                items:
                  description: A replacement of some bytes of one file.
                  properties:
                    blob:
                      description: The Git blob that the offsets refer to. Left out for a new file.
                      pattern: ^[0-9a-f]{40}$
                      type: string
                    end:
                      description: The offset after the last replaced byte.
                      format: int64
                      minimum: 0
                      type: integer
                    path:
                      description: The file, from the repository's root.
                      maxLength: 512
                      minLength: 1
                      pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)*\.ya?ml$
                      type: string
                    replacement:
                      description: The new text.
                      maxLength: 16384
                      type: string
                    start:
                      description: The offset of the first replaced byte.
                      format: int64
                      minimum: 0
                      type: integer
                  required:
                  - end
                  - path
                  - replacement
                  - start
                  type: object
                maxItems: 16
                type: array
              effectiveApprovalRequired:
                description: Whether a person must review, as policy decided.
                type: boolean
              message:
                description: Why the request is in this phase, and what a person can do about it.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              phase:
                default: Pending
                description: Where the request is.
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
              phaseSince:
                description: When the request entered this phase.
                format: date-time
                type: string
              planDigest:
                description: >-
                  Covers the action, target UID, source, repository, policy and edits. If one of
                  them changes, the request is Superseded.
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              planRepository:
                description: The repository that the plan was made for. Stanch cleans up in no other.
                properties:
                  installationID:
                    default: 0
                    description: The GitHub App installation, or 0 where a token is used.
                    format: int64
                    minimum: 0
                    type: integer
                  url:
                    description: The repository's URL.
                    maxLength: 512
                    type: string
                required:
                - url
                type: object
              policyRevision:
                description: The policy that allowed the plan, as name/generation.
                maxLength: 128
                type: string
              policyUID:
                description: That policy's UID.
                maxLength: 36
                pattern: ^[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$
                type: string
              proof:
                description: What rendering before and after the edit showed.
                properties:
                  differences:
                    description: Every rendered field that the edit changes.
                    items:
                      properties:
                        after:
                          description: Its value after the edit, if it has one.
                          type: string
                        before:
                          description: Its value before the edit, if it had one.
                          type: string
                        derived:
                          description: Whether it follows from the planned field, as a checksum does.
                          type: boolean
                        field:
                          description: The field's path in the rendered object.
                          type: string
                      required:
                      - derived
                      - field
                      type: object
                    type: array
                  notes:
                    description: How the value was found, and the limits of the proof.
                    items:
                      type: string
                    type: array
                required:
                - differences
                type: object
              pullRequest:
                description: The pull request, once it exists.
                properties:
                  conflictSince:
                    description: Since when the host has reported a merge conflict.
                    format: date-time
                    type: string
                  headSHA:
                    description: The commit that Stanch pushed. Any other head stops automation.
                    pattern: ^[0-9a-f]{40}$
                    type: string
                  mergeCommit:
                    description: The commit by which the change reached the target branch.
                    pattern: ^[0-9a-f]{40}$
                    type: string
                  number:
                    description: The pull request's number.
                    format: int64
                    minimum: 1
                    type: integer
                  remindedAt:
                    description: When the one reminder to review was posted.
                    format: date-time
                    type: string
                  url:
                    description: The pull request's web address.
                    maxLength: 2048
                    pattern: ^https://
                    type: string
                required:
                - headSHA
                - number
                - url
                type: object
              reason:
                description: Why the request is in this phase, as one CamelCase word.
                type: string
              source:
                description: Where in Git the change is made.
                properties:
                  baseCommit:
                    description: The commit that the edit was made against. Later commits do not change it.
                    pattern: ^[0-9a-f]{40}$
                    type: string
                  branchPrefix:
                    description: What the name of the request's branch starts with, if not `stanch/`.
                    maxLength: 37
                    type: string
                  deliveredBy:
                    description: The Flux or Argo CD object that delivers the target.
                    type: string
                  path:
                    description: The file that is edited; the first of them, if there are several.
                    maxLength: 512
                    minLength: 1
                    pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)*\.ya?ml$
                    type: string
                  repositoryRef:
                    description: The entry of the RemediationSettings that holds the repository.
                    maxLength: 63
                    minLength: 1
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  targetBranch:
                    description: The branch that the pull request goes to.
                    maxLength: 255
                    minLength: 1
                    pattern: ^[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)*$
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be a plain branch name, not HEAD, refs/..., stanch/... or one containing
                        '..' or '.lock'
                      rule: "!self.contains('..') && !self.endsWith('.lock') && !self.contains('.lock/') && self != 'HEAD' && !self.startsWith('refs/') && !self.startsWith('stanch/')"
                required:
                - baseCommit
                - path
                - repositoryRef
                - targetBranch
                type: object
              verification:
                description: What verification has seen so far.
                properties:
                  availableBefore:
                    description: How many replicas were available before the change.
                    format: int64
                    type: integer
                  backlogPeak:
                    description: >-
                      The autoscaler's highest total backlog around and since the change, in
                      thousandths.
                    format: int64
                    minimum: 0
                    type: integer
                  deliveryFailedBefore:
                    description: Whether Flux or Argo CD was seen to fail on the target without the merge.
                    type: boolean
                  killedBefore:
                    additionalProperties:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    description: When each container was last OOM-killed in a pod without the change.
                    type: object
                  merged:
                    description: >-
                      The change as it was merged, where someone else had pushed to the branch. It is
                      verified, and reverted, in place of the spec's.
                    properties:
                      adjustHpaMaxReplicas:
                        description: Changes `maxReplicas` of a HorizontalPodAutoscaler that KEDA does not own.
                        properties:
                          desiredValue:
                            description: The new maximum.
                            format: int64
                            maximum: 1000
                            minimum: 1
                            type: integer
                          previousValue:
                            description: The maximum that Git must hold now.
                            format: int64
                            maximum: 1000
                            minimum: 1
                            type: integer
                        required:
                        - desiredValue
                        - previousValue
                        type: object
                        x-kubernetes-validations:
                        - message: desiredValue must differ from previousValue
                          rule: self.desiredValue != self.previousValue
                      adjustKedaMaxReplicas:
                        description: Changes `maxReplicaCount` of a KEDA ScaledObject.
                        properties:
                          desiredValue:
                            description: The new maximum.
                            format: int64
                            maximum: 1000
                            minimum: 1
                            type: integer
                          previousValue:
                            description: The maximum that Git must hold now.
                            format: int64
                            maximum: 1000
                            minimum: 1
                            type: integer
                        required:
                        - desiredValue
                        - previousValue
                        type: object
                        x-kubernetes-validations:
                        - message: desiredValue must differ from previousValue
                          rule: self.desiredValue != self.previousValue
                      rollbackImage:
                        description: Puts one container back on the image of its last healthy revision.
                        properties:
                          container:
                            description: The container or init container, by its name in the pod template.
                            maxLength: 63
                            minLength: 1
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          desired:
                            description: The image of the last healthy revision.
                            maxLength: 512
                            minLength: 1
                            pattern: ^[A-Za-z0-9][A-Za-z0-9_./:@-]*$
                            type: string
                          previous:
                            description: The failing image, which Git must hold now.
                            maxLength: 512
                            minLength: 1
                            pattern: ^[A-Za-z0-9][A-Za-z0-9_./:@-]*$
                            type: string
                        required:
                        - container
                        - desired
                        - previous
                        type: object
                        x-kubernetes-validations:
                        - message: desired must differ from previous
                          rule: self.desired != self.previous
                      setContainerMemoryLimit:
                        description: Changes the memory limit of one container.
                        properties:
                          container:
                            description: The container or init container, by its name in the pod template.
                            maxLength: 63
                            minLength: 1
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          desired:
                            description: The new limit.
                            maxLength: 24
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            x-kubernetes-int-or-string: true
                          desiredPodLimit:
                            description: The pod's new limit, which no container's may exceed.
                            maxLength: 24
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            x-kubernetes-int-or-string: true
                          desiredRequest:
                            description: The new memory request, which keeps a Guaranteed pod Guaranteed.
                            maxLength: 24
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            x-kubernetes-int-or-string: true
                          level:
                            description: "Whose limit and request change: the container's (the default), or those in the pod's own `resources`."
                            enum:
                            - Container
                            - Pod
                            - null
                            type: string
                          previous:
                            description: The limit that Git must hold now.
                            maxLength: 24
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            x-kubernetes-int-or-string: true
                          previousPodLimit:
                            description: >-
                              The pod's own limit that Git must hold now, when it changes with the
                              container's.
                            maxLength: 24
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            x-kubernetes-int-or-string: true
                          previousRequest:
                            description: The memory request that Git must hold now, when it changes with the limit.
                            maxLength: 24
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            x-kubernetes-int-or-string: true
                        required:
                        - container
                        - desired
                        - previous
                        type: object
                        x-kubernetes-validations:
                        - message: desired must differ from previous
                          rule: quantity(string(self.desired)).compareTo(quantity(string(self.previous))) != 0
                        - message: previous must be between 1Mi and 1Ti
                          rule: >-
                            quantity(string(self.previous)).compareTo(quantity('1Mi')) >= 0 &&
                            quantity(string(self.previous)).compareTo(quantity('1Ti')) <= 0
                        - message: desired must be between 1Mi and 1Ti
                          rule: >-
                            quantity(string(self.desired)).compareTo(quantity('1Mi')) >= 0 &&
                            quantity(string(self.desired)).compareTo(quantity('1Ti')) <= 0
                        - message: previousRequest and desiredRequest must be set together
                          rule: has(self.previousRequest) == has(self.desiredRequest)
                        - message: "the request may only change to stay equal to the limit: previousRequest must equal previous, and desiredRequest desired"
                          rule: "!has(self.previousRequest) || !has(self.desiredRequest) || (quantity(string(self.previousRequest)).compareTo(quantity(string(self.previous))) == 0 && quantity(string(self.desiredRequest)).compareTo(quantity(string(self.desired))) == 0)"
                        - message: previousPodLimit and desiredPodLimit must be set together
                          rule: has(self.previousPodLimit) == has(self.desiredPodLimit)
                        - message: with level Pod, previous and desired are already the pod's limit
                          rule: "!has(self.desiredPodLimit) || !has(self.level) || self.level == 'Container'"
                      type:
                        description: Which change to make. The member of the same name holds its parameters.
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
                  podsUnhealthy:
                    description: Whether the changed pods were unhealthy when the change was last seen live.
                    type: boolean
                  restarts:
                    description: How many containers of the changed pods had restarted at the last look.
                    format: int64
                    type: integer
                  stableSince:
                    description: Since when all checks have held.
                    format: date-time
                    type: string
                  worse:
                    description: Whether the change made things worse, so that a revert is proposed.
                    type: boolean
                type: object
              wakeAt:
                additionalProperties:
                  format: date-time
                  type: string
                description: When each function must next look at this request.
                maxProperties: 16
                type: object
            type: object
            x-kubernetes-validations:
            - message: a terminal phase never changes
              rule: >-
                self.phase == oldSelf.phase || !(oldSelf.phase in ['Succeeded', 'Denied',
                'Failed', 'Expired', 'Cancelled', 'Superseded'])
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.incidentRef.name
    - jsonPath: .spec.targetRef.name
    - jsonPath: .status.phase
    served: true
    storage: true
    subresources:
      status: {}
