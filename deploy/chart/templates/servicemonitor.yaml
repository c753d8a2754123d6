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
    {{- if and .Values.daemon.enabled (not .Values.daemon.listenAddress) }}
    - port: rest
      scheme: https
      interval: {{ .Values.serviceMonitor.interval }}
      tlsConfig: {insecureSkipVerify: true}
    {{- end }}
{{- end }}
