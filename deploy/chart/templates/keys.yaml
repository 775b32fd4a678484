{{- if not .Values.keys.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace (include "hotseat.keys" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "hotseat.keys" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "hotseat.labels" . | nindent 4 }}
  annotations:
    # Warm pods outlive an uninstall, and trust only the key that they started with.
    helm.sh/resource-policy: keep
data:
  admin-token: {{ get $kept "admin-token" | default (randAlphaNum 43 | b64enc) }}
  read-only-token: {{ get $kept "read-only-token" | default (randAlphaNum 43 | b64enc) }}
  link-key: {{ get $kept "link-key" | default (randAlphaNum 43 | b64enc) }}
  signing-key: {{ get $kept "signing-key" | default (genPrivateKey "ed25519" | b64enc) }}
{{- end }}
