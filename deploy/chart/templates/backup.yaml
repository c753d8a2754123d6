{{- $backup := .Values.backup | default dict }}
{{- if and $backup.secret (not $backup.claim) }}
  {{- fail "backup.claim: is required; name the PersistentVolumeClaim that keeps the backups" }}
{{- end }}
{{- if $backup.claim }}
{{- if not (or $backup.secret (include "muster.daemonIsReachable" .)) }}
  {{- fail "backup.secret: is required, unless the chart runs a daemon without daemon.listenAddress; name the Secret with client.yaml" }}
{{- end }}
{{- $labels := dict "app.kubernetes.io/name" "muster-backup" "app.kubernetes.io/part-of" "muster" -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: muster-backup
  namespace: {{ .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  schedule: {{ $backup.schedule | default "17 * * * *" | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A job that hangs would hold up all later ones.
      activeDeadlineSeconds: 900
      backoffLimit: 2
      template:
        metadata:
          labels: {{- toYaml $labels | nindent 12 }}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
            fsGroupChangePolicy: OnRootMismatch # or each run would let the group read the earlier backups
            seccompProfile: {type: RuntimeDefault}
          {{- with .Values.imagePullSecrets }}
          imagePullSecrets: {{- toYaml . | nindent 12 }}
          {{- end }}
          containers:
            - name: backup
              image: {{ include "muster.image" . }}
              imagePullPolicy: {{ .Values.image.pullPolicy }}
              command: [muster, backup, /backups]
              args: [--config=/etc/muster/client.yaml, --keep-days={{ $backup.keepDays | default 30 | int }}]
              resources: {{- toYaml ($backup.resources | default dict) | nindent 16 }}
              securityContext: {{- include "muster.confined" . | nindent 16 }}
              terminationMessagePolicy: FallbackToLogsOnError
              volumeMounts:
                - {name: secret, mountPath: /etc/muster, readOnly: true}
                - {name: backups, mountPath: /backups}
          volumes:
            - name: secret
              secret:
                {{- if $backup.secret }}
                secretName: {{ quote $backup.secret }}
                {{- else }}
                secretName: {{ include "muster.daemonSecret" . | quote }}
                items: [{key: backup.yaml, path: client.yaml}]
                {{- end }}
            - {name: backups, persistentVolumeClaim: {claimName: {{ quote $backup.claim }}}}
{{- end }}
