# Each Secret is in stanch-system. A channel serves every SREWatch that names no channels.
apiVersion: stanch.dev/v1alpha1
kind: NotificationChannel
metadata:
  name: chat
spec:
  type: Slack
  slack:
    urlSecretRef: { name: stanch-slack, key: url }
---
apiVersion: stanch.dev/v1alpha1
kind: NotificationChannel
metadata:
  name: pager
spec:
  type: PagerDuty
  minSeverity: Critical
  pagerDuty:
    routingKeySecretRef: { name: stanch-pagerduty, key: routing-key }
---
apiVersion: stanch.dev/v1alpha1
kind: NotificationChannel
metadata:
  name: audit
spec:
  type: Webhook
  minSeverity: Low
  webhook:
    urlSecretRef: { name: stanch-audit, key: url }
    signingSecretRef: { name: stanch-audit, key: signing-key }
---
apiVersion: stanch.dev/v1alpha1
kind: NotificationChannel
metadata:
  name: issues
spec:
  type: GitIssue
  default: false # only for an SREWatch that names it
  gitIssue:
    provider: GitHub
    url: https://github.com/example/operations
    tokenSecretRef: { name: stanch-issues }
