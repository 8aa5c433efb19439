apiVersion: v2
name: stanch
description: Turns a failing Kubernetes workload into one proven pull request
type: application
version: 0.1.0
appVersion: 0.1.0
# Selectable fields on custom resources are on by default from 1.31.
kubeVersion: ">=1.31.0-0"
keywords: [gitops, incidents, remediation]
annotations:
  licenses: Apache-2.0
