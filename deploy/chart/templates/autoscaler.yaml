{{- $mode := include "muster.autoscalerMode" . }}
{{- if eq $mode "sidecar" }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: muster-autoscaler
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" . | nindent 4 }}
data:
  cloud-config.yaml: |
    address: unix:/run/muster/autoscaler.sock
---
# The autoscaler shares the shim's ServiceAccount, which can already read and update Nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-autoscaler
  labels: {{- include "muster.labels" . | nindent 4 }}
rules:
  # To drain a Node, and to tell a pod why it waits.
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # To simulate the scheduler.
  - apiGroups: [""]
    resources: [namespaces, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers, services]
    verbs: [get, list, watch]
  - {apiGroups: [apps], resources: [daemonsets, replicasets, statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims, resourceslices], verbs: [get, list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [get, list, watch]
---
{{ include "muster.binding" (dict "chart" . "name" "muster-autoscaler") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-autoscaler
  namespace: kube-system
  labels: {{- include "muster.labels" . | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cluster-autoscaler], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [get, update, delete]}
---
{{ include "muster.binding" (dict "chart" . "name" "muster-autoscaler" "namespace" "kube-system") }}
{{- else if $mode }}
apiVersion: v1
kind: Service
metadata:
  name: muster-autoscaler
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" . | nindent 4 }}
spec:
  selector: {{- include "muster.selector" . | nindent 4 }}
  ports:
    - {name: externalgrpc, port: {{ int .Values.autoscaler.external.port }}}
{{- end }}
