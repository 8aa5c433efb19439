# Every field is optional.
apiVersion: stanch.dev/v1alpha1
kind: InvestigationPolicy
metadata:
  name: default
spec:
  minSeverityForInvestigation: Medium
  onSensitiveDataActive: ManualReviewOnly
  rules: Enabled
  cooldown: 30m
  autoResolve: true
  verification: {stableFor: 3m, timeout: 10m}
  maxRaisesPerWeek: 3
  closedIncidentRetentionDays: 7
  postMortemRetentionDays: 30
