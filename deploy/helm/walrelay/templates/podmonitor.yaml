{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ quote .Release.Name }}
  labels: {{- merge (include "walrelay.selector" . | fromYaml) .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "walrelay.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: 15s
      # The alert rules and the dashboard treat a job as one relay's leader and standbys.
      relabelings:
        - targetLabel: job
          separator: "-"
          sourceLabels:
            - __meta_kubernetes_pod_label_app_kubernetes_io_instance
            - __meta_kubernetes_pod_label_app_kubernetes_io_component
{{- end }}
