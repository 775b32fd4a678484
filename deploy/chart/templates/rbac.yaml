{{- if and .Values.namespaces .Values.namespaceSelector }}
{{- fail "namespaces and namespaceSelector are both set; give one, or neither for all namespaces" }}
{{- end }}
{{- $account := print (include "hotseat.name" .) "-controller" }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $account "namespace" .Release.Namespace) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "hotseat.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "hotseat.name" . }}-ring
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "hotseat.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch, delete]
  # The controllers make it, so no upgrade or uninstall touches it.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [hotseat-facts]
    verbs: [get, create, patch]
  # A namespace that cannot be served is reported here.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create]
  {{- with include "hotseat.kubeletAccount" . }}
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [{{ . }}]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "hotseat.name" . }}-ring
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "hotseat.labels" . | nindent 4 }}
subjects: {{ toJson $subjects }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "hotseat.name" . }}-ring}

{{- /* A Role in each listed namespace; without a list, one ClusterRole. */}}
{{- range $namespace := .Values.namespaces | default (list "") }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ include "hotseat.wideName" $ }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "hotseat.labels" $ | nindent 4 }}
rules:
  - apiGroups: [hotseat.dev]
    resources: [pools, functions, hibernations, groups]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [hotseat.dev]
    resources: [pools/status, functions/status, hibernations/status, groups/status]
    verbs: [patch]
  # One for each stateful seat that is awake.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, create]
  # For envFrom and for a namespace's own registry credentials; ConfigMaps for Fission.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get]
  {{- if ($.Values.skipper).enabled }}
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list, watch]
  {{- end }}
  {{- if $.Values.namespaceSelector }}
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ include "hotseat.wideName" $ }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "hotseat.labels" $ | nindent 4 }}
subjects: {{ toJson $subjects }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ include "hotseat.wideName" $ }}}
{{- end }}
