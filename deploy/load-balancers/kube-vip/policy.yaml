# kube-vip announces what a Service asks for, even if muster has refused it. This policy leaves
# the annotation muster.internal/addresses as the only way to ask. It needs Kubernetes 1.30.
# A load balancer that has one of these settings already may keep it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-kube-vip
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services, services/status] # a write of the status can set annotations
  matchConditions:
    - name: is-load-balancer
      expression: object.spec.type == 'LoadBalancer'
  variables:
    - name: old
      expression: "oldObject != null && oldObject.spec.type == 'LoadBalancer' ? oldObject : dyn({})"
    - name: newAnnotations
      expression: >-
        object.metadata.?annotations.orValue({}).filter(key,
          object.metadata.annotations[?key] != variables.old.?metadata.?annotations[?key])
  validations:
    - expression: "!has(object.spec.loadBalancerIP) || object.spec.?loadBalancerIP == variables.old.?spec.?loadBalancerIP"
      message: ask for an address with the annotation muster.internal/addresses, and not with spec.loadBalancerIP
    - expression: "!('kube-vip.io/loadbalancerIPs' in variables.newAnnotations)"
      message: ask for an address with the annotation muster.internal/addresses, and not with kube-vip.io/loadbalancerIPs
    - expression: "!('kube-vip.io/forcePerServiceElection' in variables.newAnnotations)"
      message: remove kube-vip.io/forcePerServiceElection, because one Node must announce every address
    - expression: >-
        object.spec.externalTrafficPolicy != 'Local' || variables.old.?spec.?externalTrafficPolicy.orValue('') == 'Local'
      message: use the externalTrafficPolicy Cluster, because the Node that announces every address may not run this Service's pods
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-kube-vip
spec:
  policyName: muster-kube-vip
  validationActions: [Deny]
