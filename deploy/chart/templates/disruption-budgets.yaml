{{- range $role := list "controller" "router" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "hotseat.name" $ }}-{{ $role }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "hotseat.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "hotseat.selector" (list $ $role) | nindent 6 }}
{{- end }}
