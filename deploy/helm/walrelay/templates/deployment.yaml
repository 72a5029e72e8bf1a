{{- $repository := required "image.repository is empty: set it to where you pushed the image" .Values.image.repository }}
{{- range include "walrelay.relays" . | fromJson }}
{{- $settings := include "walrelay.settings" . | fromJson }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .fullName }}
  labels: {{- toYaml .selector | nindent 4 }}
spec:
  replicas: {{ .replicas }}
  # A new pod is ready once it has authenticated to PostgreSQL and Kafka, and only then does an old one stop.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (dict) .selector (default dict .podLabels) | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/files" (toJson .files | sha256sum)) (default dict .podAnnotations) | toYaml | nindent 8 }}
    spec:
      {{- with .serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: false
      # A Service named walrelay would add WALRELAY_* variables.
      enableServiceLinks: false
      securityContext:
        {{- $fixed := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
        {{- merge (dict) (default dict .podSecurityContext) $fixed | toYaml | nindent 8 }}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      nodeSelector: {{- toYaml .nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .tolerations | nindent 8 }}
      affinity:
        {{- if .affinity }}
        {{- toYaml .affinity | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- toYaml .selector | nindent 20 }}
        {{- end }}
      containers:
        - name: walrelay
          image: {{ printf "%s:%s" $repository (default $.Chart.AppVersion $.Values.image.tag) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: {{- prepend $settings.flags "run" | toYaml | nindent 12 }}
          env:
            {{- range $name, $value := $settings.variables }}
            - name: {{ quote $name }}
              value: {{ toJson $value }}
            {{- end }}
            {{- range $name, $source := .secretEnv }}
            - name: {{ quote $name }}
              valueFrom:
                secretKeyRef: {{- toYaml $source | nindent 18 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 9464}
          # An outage or a block fails only readiness: a restart would fix neither.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          resources: {{- toYaml .resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            {{- if .files }}
            - {name: files, mountPath: /etc/walrelay, readOnly: true}
            {{- end }}
            {{- range $index, $secret := .secrets }}
            - {name: secret-{{ $index }}, mountPath: /secrets/{{ $secret }}, readOnly: true}
            {{- end }}
      volumes:
        {{- if .files }}
        - name: files
          configMap: {name: {{ .fullName }}}
        {{- end }}
        {{- range $index, $secret := .secrets }}
        - name: secret-{{ $index }}
          # Mode 0440: libpq rejects a key that others can read.
          secret: {secretName: {{ quote $secret }}, defaultMode: 288}
        {{- end }}
{{- end }}
