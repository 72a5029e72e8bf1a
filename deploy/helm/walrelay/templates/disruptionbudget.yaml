{{- range include "walrelay.relays" . | fromJson }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .fullName }}
  labels: {{- toYaml .selector | nindent 4 }}
spec:
  maxUnavailable: 1
  # A blocked relay is unready, and must not delay a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
{{- end }}
