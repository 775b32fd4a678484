{{/* The variables for logs and traces, as items of a container's env. */}}
{{- define "hotseat.telemetryEnv" -}}
- {name: HOTSEAT_LOG_FORMAT, value: {{ (.Values.logs).format | default "json" | quote }}}
- {name: HOTSEAT_LOG_LEVEL, value: {{ (.Values.logs).level | default "info" | quote }}}
{{- with (.Values.traces).endpoint }}
- {name: HOTSEAT_OTLP_ENDPOINT, value: {{ quote . }}}
{{- end }}
{{- range $name, $value := (.Values.traces).env }}
- {name: {{ $name }}, value: {{ quote $value }}}
{{- end }}
{{- end }}
