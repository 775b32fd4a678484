{{/* What the two Deployments' specs share, down to the pod's own spec. Takes (list $ ROLE). */}}
{{- define "hotseat.deploymentSpec" -}}
{{- $all := (first .).Values -}}
{{- $own := get $all (last .) -}}
{{- $annotations := $own.podAnnotations | default dict | deepCopy -}}
{{- if and (eq (last .) "controller") ($all.monitoring).annotations -}}
{{- $scheme := empty $own.tlsSecret | ternary "http" "https" -}}
{{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" "8081" "prometheus.io/scheme" $scheme) -}}
{{- end -}}
replicas: {{ $own.replicas }}
strategy:
  type: RollingUpdate
  rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
selector:
  matchLabels: {{- include "hotseat.selector" . | nindent 4 }}
template:
  metadata:
    labels: {{- include "hotseat.selector" . | nindent 6 }}
    annotations: {{ toJson $annotations }}
  spec:
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      runAsGroup: 65532
      fsGroup: 65532
      seccompProfile: {type: RuntimeDefault}
    {{- with $all.image.pullSecrets }}
    imagePullSecrets:
      {{- range . }}
      - name: {{ quote . }}
      {{- end }}
    {{- end }}
    topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "hotseat.selector" . | nindent 12 }}
    {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
    {{- with get $own $field }}
    {{ $field }}: {{ toJson . }}
    {{- end }}
    {{- end }}
{{- end }}

{{/* Takes (list $ ROLE). */}}
{{- define "hotseat.container" -}}
{{- $all := (first .).Values -}}
name: {{ last . }}
image: {{ include "hotseat.image" (first .) | quote }}
imagePullPolicy: {{ $all.image.pullPolicy }}
resources: {{ toJson (get $all (last .)).resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
