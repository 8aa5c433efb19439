# The Secret is in stanch-system. A channel serves every SREWatch that names no channels.
apiVersion: stanch.dev/v1alpha1
kind: NotificationChannel
metadata:
  name: chat
spec:
  type: Slack
  slack:
    urlSecretRef: { name: stanch-notify, key: slack-url }
---
apiVersion: stanch.dev/v1alpha1
kind: NotificationChannel
metadata:
  name: payments
spec:
  type: Slack
  namespaceSelector:
    matchLabels: { team: payments }
  slack:
    bot:
      tokenSecretRef: { name: stanch-notify, key: slack-token }
      channel: C0123456789
---
apiVersion: stanch.dev/v1alpha1
kind: NotificationChannel
metadata:
  name: pager
spec:
  type: PagerDuty
  minSeverity: Critical
  pagerDuty:
    routingKeySecretRef: { name: stanch-notify, key: pagerduty-key }
---
apiVersion: stanch.dev/v1alpha1
kind: NotificationChannel
metadata:
  name: audit
spec:
  type: Webhook
  minSeverity: Low
  webhook:
    urlSecretRef: { name: stanch-notify, key: audit-url }
    signingSecretRef: { name: stanch-notify, key: audit-signing-key }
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
    tokenSecretRef: { name: stanch-notify, key: issues-token }
