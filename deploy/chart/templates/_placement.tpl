{{/* Distributions give these keys different values, so only their presence counts. */}}
{{- define "muster.controlPlaneTerm" -}}
matchExpressions: [{key: node-role.kubernetes.io/{{ . }}, operator: Exists}]
{{- end }}

{{- define "muster.placement" -}}
{{- $roles := list "control-plane" "controlplane" "master" }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- if include "muster.pinned" . }}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchFields: [{key: metadata.name, operator: In, values: [{{ quote .Values.daemon.nodeName }}]}]
tolerations:
  - operator: Exists # it has nowhere else to go
{{- else }}
affinity:
  {{- if .Values.affinity }}
  {{- toYaml .Values.affinity | nindent 2 }}
  {{- else if .Values.controlPlaneOnly }}
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        {{- range $roles }}
        - {{ include "muster.controlPlaneTerm" . }}
        {{- end }}
  {{- else }}
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      {{- range $roles }}
      - weight: {{ ternary 1 100 (eq . "master") }}
        preference:
          {{ include "muster.controlPlaneTerm" . }}
      {{- end }}
  {{- end }}
tolerations:
  - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
  - {key: node.cluster.x-k8s.io/uninitialized, operator: Exists}
  - {key: node.kubernetes.io/not-ready, operator: Exists}
  - {key: node.kubernetes.io/network-unavailable, operator: Exists}
  - {key: node.cilium.io/agent-not-ready, operator: Exists}
  - {key: CriticalAddonsOnly, operator: Exists}
  {{- range append $roles "etcd" }}
  - {key: node-role.kubernetes.io/{{ . }}, operator: Exists}
  {{- end }}
  {{- with .Values.extraTolerations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- /* The first toleration that matches a taint counts, so extraTolerations can replace these. */}}
  # A Node that comes back from a power cut has these two taints until the shim lifts them.
  # The time limit moves the pod off a machine that stays off.
  - {key: node.cloudprovider.kubernetes.io/shutdown, operator: Exists}
  - {key: node.kubernetes.io/out-of-service, operator: Equal, value: muster, effect: NoExecute, tolerationSeconds: 300}
{{- end }}
{{- end }}
