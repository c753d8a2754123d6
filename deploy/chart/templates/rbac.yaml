{{- define "muster.binding" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . }}
  {{- end }}
  labels: {{- include "muster.labels" .chart | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .role | default .name }}}
subjects: [{kind: ServiceAccount, name: muster-ccm, namespace: {{ .chart.Release.Namespace }}}]
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-ccm
  namespace: {{ .Release.Namespace }}
  labels: {{- include "muster.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-ccm
  labels: {{- include "muster.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, update{{ if dig "deletion" "enabled" true .Values.config }}, delete{{ end }}]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  # Its UID tells this cluster from another with the same name.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  # To check who asks for its metrics.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- if .Values.config.approveServingCerts }}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list, watch]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval], verbs: [update]}
  - {apiGroups: [certificates.k8s.io], resources: [signers], resourceNames: [kubernetes.io/kubelet-serving], verbs: [approve]}
  {{- end }}
  {{- if dig "drain" "enabled" false .Values.config }}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # To tell which of a Node's volumes belong to the pods that stay.
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get]}
  {{- end }}
  {{- if dig "loadBalancers" "enabled" false .Values.config }}
  {{- if and .Values.daemon.enabled (not .Values.daemon.existingSecret) (not .Values.config.cluster) }}
    {{- fail "config.loadBalancers: needs config.cluster, because an address belongs to one cluster" }}
  {{- end }}
  - {apiGroups: [""], resources: [services], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [services/status], verbs: [patch]}
  # An Event about a Service belongs in that Service's namespace.
  - {apiGroups: [""], resources: [events], verbs: [create, get, update]}
  {{- end }}
---
{{ include "muster.binding" (dict "chart" . "name" "muster-ccm") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-ccm-leader
  namespace: kube-system
  labels: {{- include "muster.labels" . | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [muster-ccm], verbs: [get, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
{{ include "muster.binding" (dict "chart" . "name" "muster-ccm-leader" "namespace" "kube-system") }}
---
{{ include "muster.binding" (dict "chart" . "name" "muster-ccm-authentication" "namespace" "kube-system" "role" "extension-apiserver-authentication-reader") }}
---
# For fences and outOfServiceTaint, to see whether a kubelet is still alive.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-ccm-heartbeats
  namespace: kube-node-lease
  labels: {{- include "muster.labels" . | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
---
{{ include "muster.binding" (dict "chart" . "name" "muster-ccm-heartbeats" "namespace" "kube-node-lease") }}
---
# Events about Nodes belong in this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-ccm-events
  namespace: default
  labels: {{- include "muster.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [events], verbs: [create, get, patch, update]}
---
{{ include "muster.binding" (dict "chart" . "name" "muster-ccm-events" "namespace" "default") }}
