{{- if .Values.networkPolicy.enabled }}
{{- range concat .Values.namespaces .Values.networkPolicy.namespaces | uniq }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "hotseat.wideName" $ }}
  namespace: {{ quote . }}
  labels: {{- include "hotseat.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/managed-by: hotseat}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}}
          podSelector:
            matchLabels: {{- include "hotseat.release" $ | nindent 14 }}
      # The app, a Fission environment in its place, its agent, and its gate.
      ports: [{port: 8080}, {port: 8888}, {port: 8079}, {port: 8078}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "hotseat.wideName" $ }}.no-network
  namespace: {{ quote . }}
  labels: {{- include "hotseat.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/managed-by: hotseat, hotseat.dev/network: none}
  policyTypes: [Egress]
  egress: {{ toJson $.Values.networkPolicy.codeEgress }}
{{- end }}
{{- end }}
