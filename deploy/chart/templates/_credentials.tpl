{{- define "muster.newToken" -}}
muster_{{ randBytes 20 | b64dec | b32enc | trunc 26 }}
{{- end }}

{{/*
The content of the daemon's Secret, as YAML. What the Secret has already is kept, so
deleting a key from it and upgrading replaces that one. The result is remembered,
since the pod's checksum must be of the same random values.
*/}}
{{- define "muster.credentials" -}}
{{- if not (hasKey .Values "rendered") }}
  {{- $old := dict }}
  {{- range $key, $value := (lookup "v1" "Secret" .Release.Namespace "muster-daemon").data }}
    {{- $_ := set $old $key (b64dec $value) }}
  {{- end }}

  {{- $hasCA := and (get $old "ca.crt") (get $old "ca.key") }}
  {{- $ca := "" }}
  {{- if $hasCA }}
    {{- $ca = buildCustomCert (get $old "ca.crt" | b64enc) (get $old "ca.key" | b64enc) }}
  {{- else }}
    {{- $ca = genCA "muster chart CA" 10950 }}
  {{- end }}

  {{- $names := concat (list "localhost" "127.0.0.1") .Values.daemon.tlsSANs | uniq }}
  {{- $cert := dict "Cert" (get $old "tls.crt") "Key" (get $old "tls.key") }}
  {{- if not (and $hasCA $cert.Cert $cert.Key (eq (get $old "names") (join "," $names))) }}
    {{- $ips := list }}
    {{- $dns := list }}
    {{- range $names }}
      {{- if regexMatch "^[0-9.]+$|:" . }}{{ $ips = append $ips . }}{{ else }}{{ $dns = append $dns . }}{{ end }}
    {{- end }}
    {{- $cert = genSignedCert "muster" $ips $dns 3650 $ca }}
  {{- end }}

  {{- $admin := get $old "admin.token" | default (include "muster.newToken" .) }}
  {{- $ccm := get $old "ccm.token" | default (include "muster.newToken" .) }}
  {{- $connection := dict "servers" (list (printf "127.0.0.1:%d" (int .Values.daemon.grpcPort))) "serverName" "localhost" "ca" $ca.Cert }}
  {{- $shim := dict "name" "chart-ccm" "role" "ccm" "cluster" (.Values.config.cluster | default "") "secret" $ccm }}
  {{- if include "muster.autoscalerMode" . }}
    {{- $_ := set $shim "scale" true }}
  {{- end }}
  {{- $tokens := list (dict "name" "chart-admin" "role" "admin" "secret" $admin) $shim }}
  {{- $optional := dict }}
  {{- if .Values.serviceMonitor.withToken }}
    {{- $secret := get $old "metrics.token" | default (include "muster.newToken" .) }}
    {{- $tokens = append $tokens (dict "name" "chart-metrics" "role" "viewer" "secret" $secret) }}
    {{- $_ := set $optional "metrics.token" $secret }}
  {{- end }}
  {{- $backup := .Values.backup | default dict }}
  {{- if and $backup.claim (not $backup.secret) }}
    {{- $secret := get $old "backup.token" | default (include "muster.newToken" .) }}
    {{- $tokens = append $tokens (dict "name" "chart-backup" "role" "backup" "secret" $secret) }}
    {{- $service := printf "muster.%s.svc:%d" .Release.Namespace (int .Values.daemon.grpcPort) }}
    {{- $_ := set $optional "backup.token" $secret }}
    {{- $_ := set $optional "backup.yaml" (toYaml (merge (dict "token" $secret "servers" (list $service)) $connection)) }}
  {{- end }}
  {{- $_ := set .Values "rendered" (merge $optional (dict
    "ca.crt" $ca.Cert "ca.key" $ca.Key "tls.crt" $cert.Cert "tls.key" $cert.Key "names" (join "," $names)
    "admin.token" $admin "ccm.token" $ccm
    "tokens.yaml" (toYaml (dict "tokens" $tokens))
    "cloud-config.yaml" (toYaml (merge (dict "token" $ccm) $connection))
    "admin.yaml" (toYaml (merge (dict "token" $admin) $connection))
  )) }}
{{- end }}
{{- toYaml .Values.rendered }}
{{- end }}
