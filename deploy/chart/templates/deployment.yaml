{{- include "muster.checks" . }}
{{- include "muster.autoscalerChecks" . }}
{{- $autoscaler := include "muster.autoscalerMode" . }}
{{- $daemon := .Values.daemon }}
{{- $pinned := include "muster.pinned" . }}
{{- $security := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- $security = mergeOverwrite $security .Values.podSecurityContext }}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- if $daemon.enabled }}
  {{- $mounted := ternary (include "muster.credentials" .) "" (empty $daemon.existingSecret) }}
  {{- $_ := set $annotations "muster.internal/checksum" (print $mounted $daemon.seedInventory | sha256sum) }}
{{- end }}
{{- if or $daemon.enabled (eq $autoscaler "sidecar") }}
  {{- $_ := set $annotations "kubectl.kubernetes.io/default-container" "muster-ccm" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster-ccm
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" . | nindent 4 }}
  {{- with include "muster.store" . }}
  annotations:
    muster.internal/store: {{ quote . }}
    {{- with $.Values.daemon.etcd.endpoints }}
    muster.internal/etcd: {{ join "," . | quote }}
    {{- end }}
  {{- end }}
spec:
  replicas: {{ if $pinned }}{{ min 1 .Values.replicas }}{{ else }}{{ int .Values.replicas }}{{ end }}
  # A new pod needs an old one's host port. Anything gentler would wait for ever on a
  # cluster of one Node, and no Node changes while the shim is away.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 100%}
  selector:
    matchLabels: {{- include "muster.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "muster.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      # It runs before the CNI and the cluster's DNS, which wait for it.
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      serviceAccountName: muster-ccm
      priorityClassName: {{ quote .Values.priorityClassName }}
      securityContext: {{- toYaml $security | nindent 8 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- include "muster.placement" . | trim | nindent 6 }}
      {{- if $pinned }}
      initContainers: {{- include "muster.prepareContainer" (list . $security.runAsUser) | nindent 8 }}
      {{- end }}
      containers:
        {{- if $daemon.enabled }}
        {{- include "muster.daemonContainer" . | nindent 8 }}
        {{- end }}
        - name: muster-ccm
          image: {{ include "muster.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [muster-ccm]
          args: {{- include "muster.shimArgs" . | trim | nindent 12 }}
          {{- if or .Values.apiServer.host .Values.extraEnv }}
          env:
            {{- with .Values.apiServer.host }}
            - {name: KUBERNETES_SERVICE_HOST, value: {{ quote . }}}
            - {name: KUBERNETES_SERVICE_PORT, value: {{ int $.Values.apiServer.port | quote }}}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: {{ int .Values.port }}, hostPort: {{ int .Values.port }}}
            {{- if eq $autoscaler "external" }}
            {{- $port := int .Values.autoscaler.external.port }}
            - {name: externalgrpc, containerPort: {{ $port }}, hostPort: {{ $port }}}
            {{- end }}
          {{- $probe := include "muster.probe" (list "/healthz" .Values.port) }}
          startupProbe: {{- $probe | nindent 12 }}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe: {{- $probe | nindent 12 }}
          readinessProbe: {{- $probe | nindent 12 }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- include "muster.confined" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: cloud-config, mountPath: /etc/muster, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.serviceAccountTokenAudience }}
            - {name: muster-token, mountPath: /var/run/secrets/muster, readOnly: true}
            {{- end }}
            {{- if $autoscaler }}
            - {name: autoscaler, mountPath: /run/muster}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- if eq $autoscaler "sidecar" }}
        {{- include "muster.autoscalerContainer" . | trim | nindent 8 }}
        {{- end }}
      volumes:
        - name: cloud-config
          secret:
            {{- if $daemon.enabled }}
            secretName: {{ include "muster.daemonSecret" . | quote }}
            items: [{key: cloud-config.yaml, path: cloud-config.yaml}]
            {{- else }}
            secretName: {{ quote .Values.cloudConfigSecret }}
            {{- end }}
        - {name: tmp, emptyDir: {}}
        {{- with .Values.serviceAccountTokenAudience }}
        - name: muster-token
          projected:
            sources: [{serviceAccountToken: {path: token, audience: {{ quote . }}, expirationSeconds: 3600}}]
        {{- end }}
        {{- if $autoscaler }}
        {{- include "muster.autoscalerVolumes" . | trim | nindent 8 }}
        {{- end }}
        {{- if $daemon.enabled }}
        {{- include "muster.daemonVolumes" . | nindent 8 }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
