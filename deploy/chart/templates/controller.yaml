{{- $role := list . "controller" -}}
{{- $tls := .Values.controller.tlsSecret -}}
{{- $scheme := ternary "HTTPS" "HTTP" (not (empty $tls)) -}}
{{- $routerUrl := print (ternary "http://" "https://" (empty .Values.router.tlsSecret)) (include "hotseat.serviceHost" (list . "router")) ":" .Values.router.service.port -}}
{{- $skipperKey := (.Values.skipper).keySecret | default dict -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "hotseat.name" . }}-controller
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "hotseat.labels" . | nindent 4 }}
spec:
  {{- include "hotseat.deploymentSpec" $role | nindent 2 }}
      serviceAccountName: {{ include "hotseat.name" . }}-controller
      containers:
        - {{- include "hotseat.container" $role | nindent 10 }}
          # Options, not variables: a Service named hotseat-api would set HOTSEAT_API_PORT.
          args:
            - controller
            - --host=0.0.0.0
            - --api-port=8081
            - --link-port=8082
            - --name=$(POD_NAME)
            - --advertise=$(POD_IP)
            - --system-namespace={{ .Release.Namespace }}
            - --image={{ include "hotseat.image" . }}
            - --signing-key=/etc/hotseat/keys/signing-key
            - {{ print "--router-url=" (.Values.router.url | default $routerUrl) | quote }}
            - --hibernation-concurrency={{ int (.Values.controller.hibernationConcurrency | default 4) }}
            - --group-concurrency={{ int (.Values.controller.groupConcurrency | default 4) }}
            - --api-qps={{ int .Values.controller.apiQps }}
            - --api-burst={{ int .Values.controller.apiBurst }}
            {{- with include "hotseat.kubeletAccount" . }}
            - --kubelet-account={{ . }}
            - --kubelet-port={{ int $.Values.metrics.kubeletPort }}
            {{- end }}
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            {{- with .Values.namespaceSelector }}
            - {{ print "--namespace-selector=" . | quote }}
            {{- end }}
            {{- with .Values.registry.url }}
            - {{ print "--registry=" . | quote }}
            {{- end }}
            {{- if .Values.registry.secret }}
            - --registry-config=/etc/hotseat/registry/.dockerconfigjson
            {{- end }}
            {{- if .Values.registry.caConfigMap }}
            - --registry-ca=/etc/hotseat/registry-ca/ca.crt
            {{- end }}
            {{- with .Values.registry.adoptStore }}
            - {{ print "--adopt-store=" . | quote }}
            {{- end }}
            {{- if $tls }}
            - --tls-cert=/etc/hotseat/tls/tls.crt
            - --tls-key=/etc/hotseat/tls/tls.key
            {{- end }}
            {{- if (.Values.skipper).enabled }}
            - --skipper-deployments
            {{- end }}
            {{- if $skipperKey.name }}
            - --skipper-key=/etc/hotseat/skipper/key.pem
            {{- end }}
          {{- with (.Values.traces).secret }}
          envFrom: [{secretRef: {name: {{ quote . }}}}]
          {{- end }}
          env:
            {{- include "hotseat.telemetryEnv" . | nindent 12 }}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: HOTSEAT_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "hotseat.keys" . | quote }}, key: admin-token}}
            - name: HOTSEAT_READ_ONLY_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "hotseat.keys" . | quote }}, key: read-only-token, optional: true}}
            - name: HOTSEAT_LINK_KEY
              valueFrom: {secretKeyRef: {name: {{ include "hotseat.keys" . | quote }}, key: link-key}}
          ports:
            - {name: api, containerPort: 8081}
            - {name: link, containerPort: 8082}
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          # It goes on answering while Services forget it.
          lifecycle: {preStop: {sleep: {seconds: 2}}}
          volumeMounts:
            - {name: keys, mountPath: /etc/hotseat/keys, readOnly: true}
            - {name: uploads, mountPath: /tmp}
            {{- if $tls }}
            - {name: tls, mountPath: /etc/hotseat/tls, readOnly: true}
            {{- end }}
            {{- if .Values.registry.secret }}
            - {name: registry, mountPath: /etc/hotseat/registry, readOnly: true}
            {{- end }}
            {{- if .Values.registry.caConfigMap }}
            - {name: registry-ca, mountPath: /etc/hotseat/registry-ca, readOnly: true}
            {{- end }}
            {{- if $skipperKey.name }}
            - {name: skipper-key, mountPath: /etc/hotseat/skipper, readOnly: true}
            {{- end }}
      volumes:
        {{- with $skipperKey.name }}
        - name: skipper-key
          secret:
            secretName: {{ quote . }}
            items: [{key: {{ $skipperKey.key | default "paseto-private-key" | quote }}, path: key.pem}]
        {{- end }}
        {{- with .Values.registry.caConfigMap }}
        - {name: registry-ca, configMap: {name: {{ quote . }}}}
        {{- end }}
        - name: keys
          secret:
            secretName: {{ include "hotseat.keys" . | quote }}
            items: [{key: signing-key, path: signing-key}]
        - {name: uploads, emptyDir: {}}
        {{- with $tls }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with .Values.registry.secret }}
        - {name: registry, secret: {secretName: {{ quote . }}}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "hotseat.name" . }}-controller
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "hotseat.labels" . | nindent 4 }}
spec:
  selector: {{- include "hotseat.selector" $role | nindent 4 }}
  ports:
    - {name: api, port: 8081, targetPort: api}
    - {name: link, port: 8082, targetPort: link}
