# Who may write which status field of Stanch's resources. RBAC can only grant a whole status.
#
# Each function acts as the group stanch:<function>, and `stanch run` as the ServiceAccount
# stanch-system/stanch. A cluster admin is exempt.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stanch-status-writers
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [stanch.dev]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: ["*/status", incidents, sensitivedatafindings]
  variables:
    # Besides these, every function may write wakeAt, which only asks another to look.
    - name: writers
      expression: |
        {
          "Incident": {
            "stanch:detect": ["count", "firstSeen", "lastSeen", "severity", "marks", "latestMessage", "relatedSymptoms",
              "relapsedAt"],
            "stanch:triage": ["observedGeneration", "phase", "conditions", "dispatchedAt", "investigator", "outcome",
              "remediationRequests", "remediation", "reinvestigations", "verdict", "resolvedAt", "timeline",
              "notifications", "unsent", "policyRetries", "relapses", "ownership"],
            "stanch:investigate": ["phase", "conditions", "investigator", "lastAnalysisTime", "hypothesis", "outcome",
              "analysisRecords", "remediationRequests", "policyBasis"],
            "stanch:notify": ["notifications", "unsent"]
          },
          "RemediationRequest": {
            "stanch:policy": ["observedGeneration", "phase", "phaseSince", "reason", "message", "conditions", "deadline",
              "effectiveApprovalRequired", "source", "edits", "proof", "planDigest", "planRepository", "policyRevision",
              "policyUID", "checkedCommit", "checkedDelivery", "verification"],
            "stanch:pull-request": ["observedGeneration", "phase", "phaseSince", "reason", "message", "conditions", "deadline",
              "pullRequest", "checkedCommit", "checkedDelivery", "verification"],
            "stanch:verify": ["observedGeneration", "phase", "phaseSince", "reason", "message", "conditions", "deadline",
              "checkedCommit", "verification"]
          },
          "SensitiveDataFinding": {"stanch:triage": ["observedGeneration", "phase", "conditions"]},
          "SREWatch": {
            "stanch:config": ["observedGeneration", "conditions", "watchedPods", "openIncidents", "detectionPolicy",
              "investigationPolicy"]
          },
          "DetectionPolicy": {"stanch:config": ["observedGeneration", "conditions"]},
          "InvestigationPolicy": {"stanch:config": ["observedGeneration", "conditions"]},
          "RemediationPolicy": {"stanch:policy": ["observedGeneration", "conditions"]},
          "RemediationSettings": {"stanch:policy": ["observedGeneration", "conditions", "claims"]},
          "LLMEndpoint": {
            "stanch:investigate": ["observedGeneration", "conditions", "phase", "capabilities", "lastCheckTime"]
          },
          "NotificationChannel": {
            "stanch:notify": ["observedGeneration", "conditions", "lastSentAt", "recent", "lastDigest", "delivered",
              "failures", "retryAt", "recentPages", "round", "mutedBy"]
          }
        }
    - name: functions
      expression: |
        ["detect", "triage", "investigate", "policy", "pull-request", "verify", "notify", "config", "webhook"]
          .map(name, "stanch:" + name)
          .filter(group, group in request.userInfo.?groups.orValue([])
            || request.userInfo.username == "system:serviceaccount:stanch-system:stanch")
    - name: isStanch
      expression: size(variables.functions) > 0
    - name: isAdmin
      expression: authorizer.group("*").resource("*").check("*").allowed()
    - name: isIncident
      expression: request.kind.kind == "Incident"
    - name: before
      expression: dyn(oldObject).?status.orValue({})
    - name: after
      expression: dyn(object).?status.orValue({})
    - name: changed
      expression: |
        variables.after.filter(field, !(field in variables.before) || variables.before[field] != variables.after[field])
          + variables.before.filter(field, !(field in variables.after))
    - name: forbidden
      expression: |
        variables.changed.filter(field, variables.isStanch
          ? field != "wakeAt" && !variables.functions.exists(group,
              field in variables.writers[?request.kind.kind][?group].orValue([]))
          : !(variables.isIncident && field == "verdict"))
    - name: decision
      expression: variables.after.?verdict.?decision.orValue("")
    - name: isNewDecision
      expression: variables.decision != variables.before.?verdict.?decision.orValue("")
    - name: labelsBefore
      expression: dyn(oldObject).metadata.?labels.orValue({})
    - name: labelsAfter
      expression: dyn(object).metadata.?labels.orValue({})
  validations:
    - expression: size(variables.forbidden) == 0 || variables.isAdmin
      reason: Forbidden
      message: this identity may not write these status fields
      messageExpression: >-
        request.userInfo.username + " may not write status." + string(variables.forbidden[0]) + " of this " + request.kind.kind
    - expression: |
        variables.isStanch || !("verdict" in variables.changed)
          || (variables.decision in ["Confirmed", "Rejected"] && !(variables.before.phase in ["Resolved", "PostMortemed"]))
          || variables.isAdmin
      reason: Forbidden
      message: a person's verdict is Confirmed or Rejected, on an incident that is still open
    - expression: |
        !variables.isStanch || !variables.isNewDecision
          || (variables.decision in ["Fixed", "Quiet"] && !has(variables.before.verdict))
          || variables.isAdmin
      reason: Forbidden
      message: Stanch's own verdict is Fixed or Quiet, and never replaces a person's
    - expression: |
        !variables.isIncident || !("phase" in variables.changed) || !variables.isStanch
          || (variables.after.phase == "Hypothesized" ? "stanch:investigate" : "stanch:triage") in variables.functions
          || variables.isAdmin
      reason: Forbidden
      message: only investigate moves an incident to Hypothesized, and only triage to any other phase
    # The labels choose an incident's policy and channels, and tie a finding to the workload that it blocks.
    - expression: |
        variables.isStanch
          || (variables.labelsBefore.all(key, !key.matches("^((owed|thread)[.])?stanch[.]dev/") || key in variables.labelsAfter)
            && variables.labelsAfter.all(key, !key.matches("^((owed|thread)[.])?stanch[.]dev/")
              || variables.labelsBefore[?key].orValue("") == variables.labelsAfter[key]))
          || variables.isAdmin
      reason: Forbidden
      message: only Stanch sets the stanch.dev/ labels
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stanch-status-writers
spec:
  policyName: stanch-status-writers
  validationActions: [Deny]
