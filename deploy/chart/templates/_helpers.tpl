{{/* Names are fixed: a cluster has one shim, as it has one Lease. */}}

{{- define "muster.selector" -}}
app.kubernetes.io/name: muster-ccm
{{- end }}

{{- define "muster.labels" -}}
{{ include "muster.selector" . }}
app.kubernetes.io/part-of: muster
{{- end }}

{{- define "muster.image" -}}
{{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
{{- end }}

{{- define "muster.daemonSecret" -}}
{{ .Values.daemon.existingSecret | default "muster-daemon" }}
{{- end }}

{{/* Not empty if the daemon keeps the inventory on one Node's disk. */}}
{{- define "muster.pinned" -}}
{{- with .Values.daemon }}
  {{- if and .enabled (eq (empty .nodeName) (empty .etcd.endpoints)) }}
    {{- fail "daemon: give either nodeName, the Node whose disk keeps the inventory, or etcd.endpoints" }}
  {{- else if and (not .enabled) (or .nodeName .etcd.endpoints .seedInventory) }}
    {{- fail "daemon: has settings, but is off; set daemon.enabled=true, or remove them" }}
  {{- end }}
  {{- .nodeName }}
{{- end }}
{{- end }}

{{- define "muster.confined" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end }}

{{/* A pod has no IP until its Node has one, so probes name the host. Takes a path and a port. */}}
{{- define "muster.probe" -}}
httpGet: {scheme: HTTPS, host: 127.0.0.1, port: {{ int (last .) }}, path: {{ first . }}}
timeoutSeconds: 10
{{- end }}

{{/* Mounting over this path keeps the shim's rights from another container. */}}
{{- define "muster.noToken" -}}
{name: empty, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
{{- end }}
