{{/*
A command line, sorted. It takes:
  defaults  flags that the user's replace
  owned     flag → [value, what to do instead]; an empty value is not rendered
  extra     the user's flags
  path      where in the values those are
*/}}
{{- define "muster.args" -}}
{{- $flags := deepCopy .defaults }}
{{- $seen := dict }}
{{- range $key, $value := .extra }}
  {{- /* The programs take these spellings for one flag. */}}
  {{- $flag := $key | trimPrefix "-" | trimPrefix "-" | replace "_" "-" }}
  {{- if hasKey $.owned $flag }}
    {{- fail (printf "%s.%s: the chart owns this flag; %s" $.path $key (last (get $.owned $flag))) }}
  {{- else if hasKey $seen $flag }}
    {{- fail (printf "%s: %s and %s are one flag; keep one" $.path (get $seen $flag) $key) }}
  {{- end }}
  {{- $_ := set $seen $flag $key }}
  {{- $_ := set $flags $flag $value }}
{{- end }}
{{- range $flag, $owned := .owned }}
  {{- $_ := set $flags $flag (first $owned) }}
{{- end }}
{{- range $flag, $value := $flags }}
  {{- with include "muster.flagValue" $value }}
- {{ printf "--%s=%s" $flag . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{/* A list becomes a,b and a map a=1,b=2. JSON keeps 1000000 from becoming 1e+06. */}}
{{- define "muster.flagValue" -}}
{{- if kindIs "string" . }}
  {{- . }}
{{- else if or (kindIs "slice" .) (kindIs "map" .) }}
  {{- $items := list }}
  {{- range $key, $value := . }}
    {{- $items = append $items (print (ternary (print $key "=") "" (kindIs "string" $key)) (include "muster.flagValue" $value)) }}
  {{- end }}
  {{- join "," $items }}
{{- else if not (kindIs "invalid" .) }}
  {{- toJson . }}
{{- end }}
{{- end }}

{{- define "muster.shimArgs" -}}
{{- $rights := "the chart's RBAC rules depend on it" }}
{{- $owned := dict
  "cloud-config" (list "/etc/muster/cloud-config.yaml" "set cloudConfigSecret")
  "cloud-config-extra" (list (include "muster.extraConfig" .) "set config")
  "cloud-provider" (list "" "it is always muster")
  "fallback-api-servers" (list .Values.apiServer.fallbacks "set apiServer.fallbacks")
  "secure-port" (list .Values.port "set port")
  "leader-elect-resource-lock" (list "" $rights)
  "leader-elect-resource-name" (list "" $rights)
  "leader-elect-resource-namespace" (list "" $rights)
  "use-service-account-credentials" (list "" $rights)
}}
{{- $defaults := dict "bind-address" (ternary "0.0.0.0" "127.0.0.1" .Values.serviceMonitor.enabled) "leader-elect" true "profiling" false }}
{{- $args := include "muster.args" (dict "defaults" $defaults "owned" $owned "extra" .Values.extraArgs "path" "extraArgs") }}

{{- /* These are the user's, within what the pod needs. */}}
{{- range fromYamlArray $args }}
  {{- if and (hasPrefix "--bind-address=" .) (not (regexMatch "=(127\\.0\\.0\\.1|0\\.0\\.0\\.0|::)$" .)) }}
    {{- fail "extraArgs.bind-address: the probes go to 127.0.0.1; use that, 0.0.0.0 or ::" }}
  {{- else if and (eq . "--bind-address=127.0.0.1") $.Values.serviceMonitor.enabled }}
    {{- fail "extraArgs.bind-address: Prometheus could not reach 127.0.0.1; remove it, or turn serviceMonitor off" }}
  {{- else if and (hasPrefix "--authorization-always-allow-paths=" .) (not (regexMatch "[=,]/healthz(,|$)" .)) }}
    {{- fail "extraArgs.authorization-always-allow-paths: the probes need /healthz; add it" }}
  {{- else if and (regexMatch "^--leader-elect=[0fF]" .) (gt (int $.Values.replicas) 1) }}
    {{- fail "extraArgs.leader-elect: without a leader, each replica would delete Nodes on its own budget; remove it, or set replicas=1" }}
  {{- end }}
{{- end }}
{{- $args }}
{{- end }}

{{- define "muster.daemonArgs" -}}
{{- with .Values.daemon }}
{{- $etcdTLS := ternary "" "/etc/muster/etcd/" (empty .etcd.tlsSecret) }}
{{- $owned := dict
  "data-dir" (list "/var/lib/muster" "set daemon.hostPath")
  "dev" (list "" "the shim needs TLS")
  "grpc-listen" (list (printf "%s:%d" .listenAddress (int .grpcPort)) "set daemon.listenAddress and daemon.grpcPort")
  "http-listen" (list (printf "%s:%d" .listenAddress (int .httpPort)) "set daemon.listenAddress and daemon.httpPort")
  "tls-cert" (list "/etc/muster/daemon/tls.crt" "set daemon.existingSecret")
  "tls-key" (list "/etc/muster/daemon/tls.key" "set daemon.existingSecret")
  "tls-san" (list .tlsSANs "set daemon.tlsSANs")
  "seed-tokens" (list "/etc/muster/daemon/tokens.yaml" "set daemon.existingSecret")
  "seed-inventory" (list (and .seedInventory "/etc/muster/seed/inventory") "set daemon.seedInventory")
  "bmc-credentials" (list (and .bmcCredentialsSecret "/etc/muster/bmc/credentials.yaml") "set daemon.bmcCredentialsSecret")
  "oidc" (list (and .oidcSecret "/etc/muster/oidc/oidc.yaml") "set daemon.oidcSecret")
  "etcd" (list .etcd.endpoints "set daemon.etcd.endpoints")
  "etcd-prefix" (list .etcd.prefix "set daemon.etcd.prefix")
  "etcd-ca" (list (and $etcdTLS (print $etcdTLS "ca.crt")) "set daemon.etcd.tlsSecret")
  "etcd-cert" (list (and $etcdTLS (print $etcdTLS "tls.crt")) "set daemon.etcd.tlsSecret")
  "etcd-key" (list (and $etcdTLS (print $etcdTLS "tls.key")) "set daemon.etcd.tlsSecret")
  "etcd-username" (list .etcd.username "set daemon.etcd.username")
  "etcd-password-file" (list (and .etcd.passwordSecret "/etc/muster/etcd-login/password") "set daemon.etcd.passwordSecret")
}}
{{- include "muster.args" (dict "defaults" dict "owned" $owned "extra" .extraArgs "path" "daemon.extraArgs") }}
{{- end }}
{{- end }}
