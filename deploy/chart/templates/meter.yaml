{{- /* A node learns the token that it is called with, so this account may do nothing else. */}}
{{- with $account := include "hotseat.kubeletAccount" . }}
{{- $role := print (include "hotseat.wideName" $) ".meter" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "hotseat.labels" $ | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels: {{- include "hotseat.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels: {{- include "hotseat.labels" $ | nindent 4 }}
subjects: [{kind: ServiceAccount, name: {{ $account }}, namespace: {{ $.Release.Namespace | quote }}}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
{{- end }}
