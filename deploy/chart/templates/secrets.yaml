{{- if and .Values.daemon.enabled (not .Values.daemon.existingSecret) }}
apiVersion: v1
kind: Secret
metadata:
  name: muster-daemon
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" . | nindent 4 }}
  annotations:
    # The inventory outlives the release, and its clients trust this CA.
    helm.sh/resource-policy: keep
data:
  {{- range $key, $value := include "muster.credentials" . | fromYaml }}
  {{ $key }}: {{ b64enc $value }}
  {{- end }}
{{- end }}
{{- with .Values.daemon.seedInventory }}
---
# A Secret, since an inventory file may have a column of passwords.
apiVersion: v1
kind: Secret
metadata:
  name: muster-seed
  namespace: {{ $.Release.Namespace }}
  labels: {{- include "muster.labels" $ | nindent 4 }}
data:
  inventory: {{ printf "%s\n" (trimSuffix "\n" .) | b64enc }}
{{- end }}
