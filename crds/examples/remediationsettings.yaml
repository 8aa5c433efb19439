apiVersion: stanch.dev/v1alpha1
kind: RemediationSettings
metadata:
  name: default
spec:
  maxConcurrentRemediations: 5
  repositories:
    - name: gitops
      url: https://github.com/example/gitops
      provider: GitHub
      github:
        appClientID: Iv23liExample
        installationID: 12345678
        signer:
          awsKms:
            keyID: alias/stanch-github-app
      # Optional. Without it, Stanch polls.
      webhookSecretRef:
        name: stanch-webhook
      pullRequests:
        labels: [automated]
        teams: [platform]
        title: "fix({name}): {change}"
        commitMessage: |
          {title}

          Signed-off-by: Stanch <stanch@example.com>
        mergeWindows:
          - {days: [Mon, Tue, Wed, Thu], start: "09:00", end: "17:00", timeZone: Europe/Berlin}
    - name: platform
      url: https://gitlab.example.com/platform/clusters
      provider: GitLab
      targetBranch: production
      tokenSecretRef:
        name: stanch-git
  # Where remote charts and bases may be fetched from, to render them.
  allowedHosts: [charts.example.com]
