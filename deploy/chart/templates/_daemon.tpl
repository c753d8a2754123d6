{{/*
The daemon shares the shim's pod, so that the shim finds it on loopback while no
Node has an address and no Service works.
*/}}

{{- define "muster.daemonContainer" -}}
- name: muster
  image: {{ include "muster.image" . }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  command: [muster, serve]
  args: {{- include "muster.daemonArgs" . | trim | nindent 4 }}
  {{- with .Values.extraEnv }}
  env: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- $http := .Values.daemon.httpPort }}
  ports:
    - {name: grpc, containerPort: {{ int .Values.daemon.grpcPort }}, hostPort: {{ int .Values.daemon.grpcPort }}}
    - {name: rest, containerPort: {{ int $http }}, hostPort: {{ int $http }}}
  startupProbe: {{- include "muster.probe" (list "/healthz" $http) | nindent 4 }}
    periodSeconds: 2
    failureThreshold: 300
  livenessProbe: {{- include "muster.probe" (list "/healthz" $http) | nindent 4 }}
  readinessProbe: {{- include "muster.probe" (list "/readyz" $http) | nindent 4 }}
  resources: {{- toYaml .Values.daemon.resources | nindent 4 }}
  securityContext: {{- include "muster.confined" . | nindent 4 }}
  terminationMessagePolicy: FallbackToLogsOnError
  volumeMounts:
    - {name: data, mountPath: /var/lib/muster}
    - {name: daemon, mountPath: /etc/muster/daemon, readOnly: true}
    {{- if .Values.daemon.seedInventory }}
    - {name: seed, mountPath: /etc/muster/seed, readOnly: true}
    {{- end }}
    {{- if .Values.daemon.bmcCredentialsSecret }}
    - {name: bmc, mountPath: /etc/muster/bmc, readOnly: true}
    {{- end }}
    {{- if .Values.daemon.oidcSecret }}
    - {name: oidc, mountPath: /etc/muster/oidc, readOnly: true}
    {{- end }}
    {{- if .Values.daemon.etcd.tlsSecret }}
    - {name: etcd, mountPath: /etc/muster/etcd, readOnly: true}
    {{- end }}
    {{- if .Values.daemon.etcd.passwordSecret }}
    - {name: etcd-login, mountPath: /etc/muster/etcd-login, readOnly: true}
    {{- end }}
    - {{ include "muster.noToken" . }}
    {{- with .Values.extraVolumeMounts }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{/* Takes the chart and the daemon's user. A kubelet makes a hostPath for root alone. */}}
{{- define "muster.prepareContainer" -}}
{{- $chart := first . -}}
- name: prepare-data-dir
  image: {{ include "muster.image" $chart }}
  imagePullPolicy: {{ $chart.Values.image.pullPolicy }}
  command: [muster, prepare-data-dir, /var/lib/muster, {{ last . | int | quote }}]
  resources: {{- toYaml $chart.Values.daemon.resources | nindent 4 }}
  securityContext: {{- include "muster.confined" $chart | nindent 4 }}
      add: [CHOWN]
    runAsNonRoot: false
    runAsUser: 0
  terminationMessagePolicy: FallbackToLogsOnError
  volumeMounts:
    - {name: data, mountPath: /var/lib/muster}
    - {{ include "muster.noToken" $chart }}
{{- end }}

{{- define "muster.daemonVolumes" -}}
- {name: empty, emptyDir: {}}
- name: data
  {{- if include "muster.pinned" . }}
  hostPath: {path: {{ quote .Values.daemon.hostPath }}, type: DirectoryOrCreate}
  {{- else }}
  emptyDir: {}
  {{- end }}
- name: daemon
  secret:
    secretName: {{ include "muster.daemonSecret" . | quote }}
    items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}, {key: tokens.yaml, path: tokens.yaml}]
{{- if .Values.daemon.seedInventory }}
- {name: seed, secret: {secretName: muster-seed}}
{{- end }}
{{- with .Values.daemon.bmcCredentialsSecret }}
- {name: bmc, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- with .Values.daemon.oidcSecret }}
- {name: oidc, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- with .Values.daemon.etcd.tlsSecret }}
- {name: etcd, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- with .Values.daemon.etcd.passwordSecret }}
- name: etcd-login
  secret:
    secretName: {{ quote . }}
    items: [{key: password, path: password}]
{{- end }}
{{- end }}
