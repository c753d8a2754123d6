{{- if .Values.alerts.enabled }}
{{- $shim := .Files.Get "alerts.yaml" | fromYaml }}
{{- $daemon := .Files.Get "daemon-alerts.yaml" | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: muster
  namespace: {{ .Release.Namespace }}
  labels: {{- merge (include "muster.labels" . | fromYaml) .Values.alerts.labels | toYaml | nindent 4 }}
spec:
  groups: {{- concat $shim.groups $daemon.groups | toYaml | nindent 4 }}
{{- end }}
