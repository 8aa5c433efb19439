# embedded: one pod runs all of Stanch, with no AWS.
# lambda: the pod is the forwarder, and the functions are those of template.yaml.
mode: embedded

# What messages, pages and pull requests call this cluster. The stack's HelmArguments output sets it.
# Without it, the start of the UID of kube-system.
clusterName: ""

# For mode: lambda. The stack's HelmArguments output sets these.
aws:
  region: ""
  queueUrlPrefix: ""
  # The role to assume through IRSA. Pod Identity needs none.
  roleArn: ""

image:
  # The images are <registry>/stanch and <registry>/stanch-forwarder. A released chart has this
  # filled in. From a checkout, build the images and name your own registry.
  registry: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The RemediationSettings. `spec` adds to files/defaults.yaml: list your repositories here.
settings:
  create: true
  spec: {}

# The SREWatch named default. An empty spec watches the whole cluster.
watch:
  create: true
  spec: {}

# RemediationPolicies, as name: spec. Without one, Stanch writes nothing to Git.
policies: {}

# More Secrets in stanch-system that Stanch may read. stanch-git, stanch-webhook, stanch-model,
# stanch-notify and those that settings.spec names are always granted.
secrets:
  git: [] # repository tokens and App keys, for policy, pull-request and verify
  webhook: [] # the secrets that sign webhook calls, for webhook and policy
  model: [] # API keys, for investigate
  notify: [] # channel URLs and keys, for notify

# For mode: embedded. Serves /git and /alertmanager on port 8080 of the Service named stanch.
webhook:
  enabled: false

serviceMonitor:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: { grafana_dashboard: "1" }

resources:
  lambda:
    requests: { cpu: 10m, memory: 32Mi }
    limits: { memory: 256Mi }
  # The limit leaves room for kustomize and helm on a large repository.
  embedded:
    requests: { cpu: 20m, memory: 96Mi }
    limits: { memory: 2Gi }

serviceAccountAnnotations: {}
podAnnotations: {}
podLabels: {}
env: []
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
