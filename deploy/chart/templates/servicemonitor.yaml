{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: muster
  namespace: {{ .Release.Namespace }}
  labels: {{- merge (include "muster.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "muster.selector" . | nindent 6 }}
  endpoints:
    # Like every controller manager, the shim makes up its certificate and asks for a token.
    - port: metrics
      scheme: https
      interval: {{ .Values.serviceMonitor.interval }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig: {insecureSkipVerify: true}
    {{- if include "muster.daemonIsReachable" . }}
    - port: rest
      scheme: https
      interval: {{ .Values.serviceMonitor.interval }}
      {{- if .Values.serviceMonitor.withToken }}
      {{- $secret := include "muster.daemonSecret" . | quote }}
      authorization: {credentials: {name: {{ $secret }}, key: metrics.token}}
      tlsConfig: {serverName: localhost, ca: {secret: {name: {{ $secret }}, key: ca.crt}}}
      honorLabels: true # the label cluster is the machines', even if the target has one too
      {{- else }}
      tlsConfig: {insecureSkipVerify: true}
      {{- end }}
    {{- else if .Values.serviceMonitor.withToken }}
      {{- fail "serviceMonitor.withToken: is for the chart's own daemon; set daemon.enabled without daemon.listenAddress, or remove it" }}
    {{- end }}
{{- end }}
