{{- $dashboard := .Values.dashboard | default dict }}
{{- if $dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: muster-dashboard
  namespace: {{ .Release.Namespace }}
  {{- $labels := $dashboard.labels | default (dict "grafana_dashboard" "1") }}
  labels: {{- merge (include "muster.labels" . | fromYaml) $labels | toYaml | nindent 4 }}
data:
  muster.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
