{{/* Names are fixed: a cluster has one shim, as it has one Lease. */}}

{{- define "muster.selector" -}}
app.kubernetes.io/name: muster-ccm
{{- end }}

{{- define "muster.labels" -}}
{{ include "muster.selector" . }}
app.kubernetes.io/part-of: muster
{{- end }}

{{- define "muster.image" -}}
{{- with .Values.image }}
  {{- if regexMatch "[:@][^/]*$" .repository }}
    {{- fail "image.repository: has a tag or digest; give those as image.tag and image.digest" }}
  {{- end }}
  {{- print .repository ":" (.tag | default $.Chart.AppVersion) (empty .digest | ternary "" (print "@" .digest)) | quote }}
{{- end }}
{{- end }}

{{- define "muster.daemonSecret" -}}
{{ .Values.daemon.existingSecret | default "muster-daemon" }}
{{- end }}

{{/* Not empty if the chart runs a daemon that other pods can reach. */}}
{{- define "muster.daemonIsReachable" -}}
{{- if and .Values.daemon.enabled (not .Values.daemon.listenAddress) }}yes{{ end }}
{{- end }}

{{/* Not empty if the daemon keeps the inventory on one Node's disk. */}}
{{- define "muster.pinned" -}}
{{- .Values.daemon.nodeName }}
{{- end }}

{{/* Where the chart's daemon keeps the inventory, or nothing. */}}
{{- define "muster.store" -}}
{{- with .Values.daemon }}
  {{- if .nodeName }}
    {{- print .nodeName ":" (clean .hostPath) }}
  {{- else if .enabled }}
    {{- print "etcd:" (.etcd.prefix | default "/muster" | trimSuffix "/") "/" }}
  {{- end }}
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
