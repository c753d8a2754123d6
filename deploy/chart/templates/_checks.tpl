{{/* What the schema cannot say, or not in words. */}}
{{- define "muster.checks" -}}
{{- with .Values.daemon }}
  {{- if and .enabled (eq (empty .nodeName) (empty .etcd.endpoints)) }}
    {{- fail "daemon: give either nodeName, the Node whose disk keeps the inventory, or etcd.endpoints" }}
  {{- else if and (not .enabled) (or .nodeName .etcd.endpoints .seedInventory .existingSecret .oidcSecret .tlsSANs .extraArgs) }}
    {{- fail "daemon: has settings, but is off; set daemon.enabled=true, or remove them" }}
  {{- else if and (not .etcd.endpoints) (or .etcd.prefix .etcd.tlsSecret .etcd.username .etcd.passwordSecret) }}
    {{- fail "daemon.etcd: has settings, but no endpoints; give them, or remove the settings" }}
  {{- else if ne (empty .etcd.username) (empty .etcd.passwordSecret) }}
    {{- fail "daemon.etcd: username and passwordSecret go together; give both or neither" }}
  {{- else if and .seedInventory (not (regexMatch "[\n\r:]" .seedInventory)) }}
    {{- fail "daemon.seedInventory: must be a file's content, not its name; use --set-file" }}
  {{- else if and .enabled (ne 3 (list (int .grpcPort) (int .httpPort) (int $.Values.port) | uniq | len)) }}
    {{- fail "port, daemon.grpcPort and daemon.httpPort: must all differ" }}
  {{- else if and .nodeName (or $.Values.affinity $.Values.controlPlaneOnly) }}
    {{- fail "affinity and controlPlaneOnly: do not go with daemon.nodeName, which picks the one Node; remove them" }}
  {{- else if and $.Values.affinity $.Values.controlPlaneOnly }}
    {{- fail "affinity: would replace controlPlaneOnly; keep one" }}
  {{- end }}
{{- end }}

{{- $last := lookup "apps/v1" "Deployment" .Release.Namespace "muster-ccm" | dig "metadata" "annotations" dict }}
{{- $was := get $last "muster.internal/store" }}
{{- /* Members come and go, but an etcd that shares none with the last is another. */}}
{{- $members := get $last "muster.internal/etcd" | splitList "," | compact }}
{{- $sameEtcd := empty $members }}
{{- range .Values.daemon.etcd.endpoints }}
  {{- $sameEtcd = or $sameEtcd (has . $members) }}
{{- end }}
{{- if and $was (or (ne $was (include "muster.store" .)) (not $sameEtcd)) }}
  {{- fail (printf "daemon: the inventory is in %s, and these values would leave it behind; add --reuse-values, or to move it, take a backup and first run: kubectl -n %s delete deployment muster-ccm" (prepend $members $was | join " ") .Release.Namespace) }}
{{- end }}
{{- end }}
