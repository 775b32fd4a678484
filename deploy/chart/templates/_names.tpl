{{/* Short enough for the longest suffix, and fit to be part of a variable's name. */}}
{{- define "hotseat.name" -}}
{{- $name := contains "hotseat" .Release.Name | ternary .Release.Name (print .Release.Name "-hotseat") -}}
{{- $name | replace "." "-" | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{/* For what lies outside the release's namespace, where another release could have its name. */}}
{{- define "hotseat.wideName" -}}
{{ include "hotseat.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "hotseat.keys" -}}
{{ .Values.keys.existingSecret | default (print (include "hotseat.name" .) "-keys") }}
{{- end }}

{{/* The service account as which kubelets are read; empty if they are not. */}}
{{- define "hotseat.kubeletAccount" -}}
{{- $wanted := toString .Values.metrics.kubelets -}}
{{- if or (eq $wanted "true") (and (eq $wanted "auto") (not .Values.namespaces)) -}}
{{ include "hotseat.name" . }}-meter
{{- end -}}
{{- end }}

{{- define "hotseat.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* Takes (list $ ROLE). The kubelet fills in that Service's address, so no DNS is needed. */}}
{{- define "hotseat.serviceHost" -}}
$({{ print (include "hotseat.name" (first .)) "-" (last .) | upper | replace "-" "_" }}_SERVICE_HOST)
{{- end }}

{{- define "hotseat.release" -}}
app.kubernetes.io/name: hotseat
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hotseat.labels" -}}
{{ include "hotseat.release" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes (list $ ROLE). */}}
{{- define "hotseat.selector" -}}
{{ include "hotseat.release" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}
