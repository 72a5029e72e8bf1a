{{- range include "walrelay.relays" . | fromJson }}
{{- if .files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .fullName }}
  labels: {{- toYaml .selector | nindent 4 }}
data: {{ toJson .files }}
{{- end }}
{{- end }}
