{{- if dig "joinTokens" "enabled" false .Values.config }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-ccm-join-tokens
  namespace: kube-system
  labels: {{- include "muster.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create, delete]}
  # It lists the shim's tokens, so that the shim need not list Secrets.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [muster-join-tokens], verbs: [get, create, patch]}
---
{{ include "muster.binding" (dict "chart" . "name" "muster-ccm-join-tokens" "namespace" "kube-system") }}
---
# For the API server's address and CA.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-ccm-join-tokens
  namespace: kube-public
  labels: {{- include "muster.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info, kube-root-ca.crt], verbs: [get]}
---
{{ include "muster.binding" (dict "chart" . "name" "muster-ccm-join-tokens" "namespace" "kube-public") }}
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
---
# A Role cannot limit the shim to its own tokens. This does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-ccm-join-tokens
  labels: {{- include "muster.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, DELETE]}]
  matchConditions:
    - name: by-the-shim
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster-ccm'
  variables:
    - name: secret
      expression: "request.operation == 'DELETE' ? oldObject : object"
  validations:
    - message: muster-ccm may create and delete only its own bootstrap tokens
      reason: Forbidden
      expression: >-
        variables.secret.type == 'bootstrap.kubernetes.io/token' &&
        variables.secret.metadata.?labels['app.kubernetes.io/managed-by'].orValue('') == 'muster-ccm'
    {{- $group := printf "system:bootstrappers:%s:default-node-token" (dig "joinTokens" "distribution" "kubeadm" .Values.config) }}
    - message: a token of muster-ccm must expire, and have only the group {{ $group }}
      reason: Forbidden
      expression: >-
        request.operation == 'DELETE' ||
        object.?data['expiration'].orValue('') != '' && object.?data['auth-extra-groups'].orValue('') == '{{ b64enc $group }}'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-ccm-join-tokens
  labels: {{- include "muster.labels" . | nindent 4 }}
spec: {policyName: muster-ccm-join-tokens, validationActions: [Deny]}
{{- end }}
{{- end }}
