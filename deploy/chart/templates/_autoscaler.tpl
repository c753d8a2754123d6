{{/*
How the shim serves the autoscaler: sidecar, external, or empty for not at all.
An upgrade with --reuse-values may have no key autoscaler.
*/}}
{{- define "muster.autoscalerMode" -}}
{{- $values := .Values.autoscaler | default dict }}
{{- if $values.enabled }}sidecar{{ else if dig "external" "tlsSecret" "" $values }}external{{ end }}
{{- end }}

{{/* The cloud-config's keys that the values give, as JSON. */}}
{{- define "muster.extraConfig" -}}
{{- $config := deepCopy .Values.config }}
{{- $mode := include "muster.autoscalerMode" . }}
{{- if eq $mode "sidecar" }}
  {{- $_ := set $config "autoscaler" (dict "listen" "unix:/run/muster/autoscaler.sock") }}
{{- else if $mode }}
  {{- $_ := set $config "autoscaler" (dict
    "listen" (printf ":%d" (int .Values.autoscaler.external.port))
    "certFile" "/run/muster/tls.crt" "keyFile" "/run/muster/tls.key" "clientCAFile" "/run/muster/ca.crt") }}
{{- end }}
{{- if $config }}{{ toJson $config }}{{ end }}
{{- end }}

{{- define "muster.autoscalerChecks" -}}
{{- $mode := include "muster.autoscalerMode" . }}
{{- with and $mode .Values.autoscaler }}
  {{- $ownPort := ternary .port (dig "external" "port" nil .) (eq $mode "sidecar") }}
  {{- $otherPorts := list (int $.Values.port) }}
  {{- if $.Values.daemon.enabled }}
    {{- $otherPorts = concat $otherPorts (list (int $.Values.daemon.grpcPort) (int $.Values.daemon.httpPort)) }}
  {{- end }}
  {{- if not $ownPort }}
    {{- fail "autoscaler: lacks the chart's defaults; upgrade with --reset-then-reuse-values instead of --reuse-values" }}
  {{- else if and .enabled (dig "external" "tlsSecret" "" .) }}
    {{- fail "autoscaler: enabled and external.tlsSecret are two ways to run it; keep one" }}
  {{- else if and .enabled (not .image) }}
    {{- fail "autoscaler.image: is required; give the image from the notes of the cluster-autoscaler release that has your Kubernetes' minor version" }}
  {{- else if not (dig "deletion" "enabled" true $.Values.config) }}
    {{- fail "autoscaler: needs config.deletion.enabled, because a machine is not started again until its old Node has been deleted" }}
  {{- else if and $.Values.daemon.enabled (not $.Values.daemon.existingSecret) (not $.Values.config.cluster) }}
    {{- fail "autoscaler: needs config.cluster, because a machine pool belongs to one cluster" }}
  {{- else if has (int $ownPort) $otherPorts }}
    {{- fail "autoscaler: its port is also the shim's or the daemon's; choose another" }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "muster.autoscalerContainer" -}}
{{- with .Values.autoscaler }}
{{- $rights := "the chart's RBAC rules depend on it" }}
{{- $owned := dict
  "address" (list (printf "127.0.0.1:%d" (int .port)) "set autoscaler.port")
  "cloud-config" (list "/etc/autoscaler/cloud-config.yaml" "it names the shim's socket")
  "cloud-provider" (list "externalgrpc" "it is always externalgrpc")
  "namespace" (list "kube-system" $rights)
  "leader-elect" (list true "each replica has an autoscaler, and only one may act")
  "leader-elect-resource-lock" (list "" $rights)
  "leader-elect-resource-name" (list "" $rights)
  "status-config-map-name" (list "" $rights)
}}
- name: cluster-autoscaler
  image: {{ quote .image }}
  command: [/cluster-autoscaler]
  args: {{- include "muster.args" (dict "defaults" dict "owned" $owned "extra" .extraArgs "path" "autoscaler.extraArgs") | trim | nindent 4 }}
  {{- with $.Values.apiServer.host }}
  env:
    - {name: KUBERNETES_SERVICE_HOST, value: {{ quote . }}}
    - {name: KUBERNETES_SERVICE_PORT, value: {{ int $.Values.apiServer.port | quote }}}
  {{- end }}
  # No probe: its health check fails while the daemon is down, and a restart would not help.
  resources: {{- toYaml .resources | nindent 4 }}
  securityContext: {{- include "muster.confined" $ | nindent 4 }}
  terminationMessagePolicy: FallbackToLogsOnError
  volumeMounts:
    - {name: autoscaler, mountPath: /run/muster}
    - {name: autoscaler-config, mountPath: /etc/autoscaler, readOnly: true}
{{- end }}
{{- end }}

{{- define "muster.autoscalerVolumes" -}}
{{- if .Values.autoscaler.enabled }}
- {name: autoscaler, emptyDir: {}}
- {name: autoscaler-config, configMap: {name: muster-autoscaler}}
{{- else }}
- {name: autoscaler, secret: {secretName: {{ quote .Values.autoscaler.external.tlsSecret }}}}
{{- end }}
{{- end }}
