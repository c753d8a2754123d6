{{- $sync := .Values.syncNetBox | default dict }}
{{- if $sync.url }}
{{- if not $sync.secret }}
  {{- fail "syncNetBox.secret: is required; name the Secret with netbox.token and client.yaml" }}
{{- end }}
{{- $owned := dict
  "config" (list "/etc/muster/client.yaml" "put client.yaml in syncNetBox.secret")
  "netbox-token-file" (list "/etc/muster/netbox.token" "put netbox.token in syncNetBox.secret")
  "netbox-ca-file" (list (ternary "/etc/muster/netbox-ca.crt" "" (default false $sync.privateCA)) "set syncNetBox.privateCA")
  "source" (list ($sync.source | default "netbox") "set syncNetBox.source")
  "every" (list ($sync.every | default "5m") "set syncNetBox.every")
}}
{{- $labels := dict "app.kubernetes.io/name" "muster-sync-netbox" "app.kubernetes.io/part-of" "muster" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster-sync-netbox
  namespace: {{ .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  replicas: 1
  # Two syncs with different settings would undo each other's work.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: muster-sync-netbox}
  template:
    metadata:
      labels: {{- toYaml $labels | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: sync
          image: {{ include "muster.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [muster, sync, netbox, {{ quote $sync.url }}]
          args: {{- include "muster.args" (dict "defaults" dict "owned" $owned "extra" dict "path" "syncNetBox") | trim | nindent 12 }}
            {{- range $sync.args }}
            {{- $flag := regexFind "^[^= ]*" . | trimPrefix "--" }}
            {{- if hasKey $owned $flag }}
              {{- fail (printf "syncNetBox.args: the chart owns --%s; %s" $flag (last (get $owned $flag))) }}
            {{- end }}
            - {{ quote . }}
            {{- end }}
          resources: {{- toYaml ($sync.resources | default dict) | nindent 12 }}
          securityContext: {{- include "muster.confined" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts: [{name: secret, mountPath: /etc/muster, readOnly: true}]
      volumes: [{name: secret, secret: {secretName: {{ quote $sync.secret }}}}]
{{- end }}
