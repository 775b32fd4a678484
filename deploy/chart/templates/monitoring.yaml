{{- $wanted := .Values.monitoring | default dict -}}
{{- $labels := merge (dict) ($wanted.labels | default dict) (include "hotseat.labels" . | fromYaml) -}}
{{- if $wanted.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "hotseat.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "hotseat.selector" (list . "controller") | nindent 6 }}
  podMetricsEndpoints:
    - port: api
      scheme: {{ empty .Values.controller.tlsSecret | ternary "http" "https" }}
      # Or a function's namespace would give way to the controller's.
      honorLabels: true
      {{- with $wanted.tlsConfig }}
      tlsConfig: {{ toJson . }}
      {{- end }}
{{- end }}
{{- if $wanted.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "hotseat.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $wanted.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "hotseat.name" . }}-grafana
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ merge (dict) $labels (dict "grafana_dashboard" "1") | toJson }}
data:
  hotseat.json: {{ .Files.Get "monitoring/grafana.json" | toJson }}
{{- end }}
