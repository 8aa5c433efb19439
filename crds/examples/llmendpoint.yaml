# A model for the incidents that no rule can explain. Name it in an InvestigationPolicy's
# llmEndpointRef; docs/investigation.md has the other providers.
apiVersion: stanch.dev/v1alpha1
kind: LLMEndpoint
metadata:
  name: local
spec:
  provider: OpenAI
  url: http://127.0.0.1:11434/v1
  model: qwen3:8b
