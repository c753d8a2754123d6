{{- if or .Values.serviceMonitor.enabled .Values.daemon.enabled }}
# For Prometheus, and for the daemon's clients once the cluster is up. The shim needs neither.
apiVersion: v1
kind: Service
metadata:
  name: muster
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" . | nindent 4 }}
spec:
  clusterIP: None
  {{- if and .Values.daemon.enabled (not .Values.daemon.etcd.endpoints) }}
  # A daemon whose disk is full is not ready, but it still answers reads and revokes tokens, and there is no other.
  publishNotReadyAddresses: true
  {{- end }}
  selector: {{- include "muster.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ int .Values.port }}}
    {{- if .Values.daemon.enabled }}
    - {name: grpc, port: {{ int .Values.daemon.grpcPort }}}
    - {name: rest, port: {{ int .Values.daemon.httpPort }}}
    {{- end }}
{{- end }}
