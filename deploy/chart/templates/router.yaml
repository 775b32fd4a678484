{{- $role := list . "router" -}}
{{- $router := .Values.router -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "hotseat.name" . }}-router
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "hotseat.labels" . | nindent 4 }}
spec:
  {{- include "hotseat.deploymentSpec" $role | nindent 2 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add $router.lingerSeconds $router.shutdownTimeoutSeconds 5 }}
      containers:
        - {{- include "hotseat.container" $role | nindent 10 }}
          args:
            - router
            - --host=0.0.0.0
            - --port=8080
            - --controller={{ include "hotseat.serviceHost" (list . "controller") }}:8082
            - --linger={{ int $router.lingerSeconds }}s
            - --shutdown-timeout={{ int $router.shutdownTimeoutSeconds }}s
            {{- if $router.tlsSecret }}
            - --tls-cert=/etc/hotseat/tls/tls.crt
            - --tls-key=/etc/hotseat/tls/tls.key
            {{- end }}
            {{- with $router.trustedProxies }}
            - {{ print "--trusted-proxies=" (join "," .) | quote }}
            {{- end }}
            {{- if (.Values.logs).access }}
            - --access-log
            {{- end }}
          {{- with (.Values.traces).secret }}
          envFrom: [{secretRef: {name: {{ quote . }}}}]
          {{- end }}
          env:
            {{- include "hotseat.telemetryEnv" . | nindent 12 }}
            - name: HOTSEAT_LINK_KEY
              valueFrom: {secretKeyRef: {name: {{ include "hotseat.keys" . | quote }}, key: link-key}}
          ports:
            - {name: http, containerPort: 8080}
          # Not GET /healthz, which a function with the route "/" would receive. A router listens
          # only once it can route.
          startupProbe:
            tcpSocket: {port: http}
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: http}
            timeoutSeconds: 5
            failureThreshold: 6
      {{- with $router.tlsSecret }}
          volumeMounts: [{name: tls, mountPath: /etc/hotseat/tls, readOnly: true}]
      volumes: [{name: tls, secret: {secretName: {{ quote . }}}}]
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "hotseat.name" . }}-router
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "hotseat.labels" . | nindent 4 }}
  annotations: {{ toJson $router.service.annotations }}
spec:
  type: {{ $router.service.type }}
  selector: {{- include "hotseat.selector" $role | nindent 4 }}
  ports:
    {{- /* Service meshes take the protocol from the name. */}}
    - {name: {{ ternary "http" "https" (empty $router.tlsSecret) }}, port: {{ $router.service.port }}, targetPort: http}
