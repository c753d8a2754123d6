# muster's shim, for any distribution. It needs the Secret muster-cloud-config: see docs/guides/install.md.
# Rendered from deploy/chart by `make generate`.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-ccm
  namespace: kube-system
  labels:
    app.kubernetes.io/name: muster-ccm
    app.kubernetes.io/part-of: muster
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-ccm
  labels:
    app.kubernetes.io/name: muster-ccm
    app.kubernetes.io/part-of: muster
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, update, delete]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  # Its UID tells this cluster from another with the same name.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  # To check who asks for its metrics.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-ccm
  labels:
    app.kubernetes.io/name: muster-ccm
    app.kubernetes.io/part-of: muster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-ccm}
subjects: [{kind: ServiceAccount, name: muster-ccm, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-ccm-leader
  namespace: kube-system
  labels:
    app.kubernetes.io/name: muster-ccm
    app.kubernetes.io/part-of: muster
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [muster-ccm], verbs: [get, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
# For fences and outOfServiceTaint, to see whether a kubelet is still alive.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-ccm-heartbeats
  namespace: kube-node-lease
  labels:
    app.kubernetes.io/name: muster-ccm
    app.kubernetes.io/part-of: muster
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
---
# Events about Nodes belong in this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-ccm-events
  namespace: default
  labels:
    app.kubernetes.io/name: muster-ccm
    app.kubernetes.io/part-of: muster
rules:
  - {apiGroups: [""], resources: [events], verbs: [create, get, patch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-ccm-leader
  namespace: kube-system
  labels:
    app.kubernetes.io/name: muster-ccm
    app.kubernetes.io/part-of: muster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-ccm-leader}
subjects: [{kind: ServiceAccount, name: muster-ccm, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-ccm-authentication
  namespace: kube-system
  labels:
    app.kubernetes.io/name: muster-ccm
    app.kubernetes.io/part-of: muster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, name: muster-ccm, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-ccm-heartbeats
  namespace: kube-node-lease
  labels:
    app.kubernetes.io/name: muster-ccm
    app.kubernetes.io/part-of: muster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-ccm-heartbeats}
subjects: [{kind: ServiceAccount, name: muster-ccm, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-ccm-events
  namespace: default
  labels:
    app.kubernetes.io/name: muster-ccm
    app.kubernetes.io/part-of: muster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-ccm-events}
subjects: [{kind: ServiceAccount, name: muster-ccm, namespace: kube-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster-ccm
  namespace: kube-system
  labels:
    app.kubernetes.io/name: muster-ccm
    app.kubernetes.io/part-of: muster
spec:
  replicas: 2
  # A new pod needs an old one's host port. Anything gentler would wait for ever on a
  # cluster of one Node, and no Node changes while the shim is away.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 100%}
  selector:
    matchLabels:
      app.kubernetes.io/name: muster-ccm
  template:
    metadata:
      labels:
        app.kubernetes.io/name: muster-ccm
        app.kubernetes.io/part-of: muster
    spec:
      # It runs before the CNI and the cluster's DNS, which wait for it.
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      serviceAccountName: muster-ccm
      priorityClassName: "system-cluster-critical"
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
            - weight: 100
              preference:
                matchExpressions: [{key: node-role.kubernetes.io/controlplane, operator: Exists}]
            - weight: 1
              preference:
                matchExpressions: [{key: node-role.kubernetes.io/master, operator: Exists}]
      tolerations:
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
        - {key: node.cluster.x-k8s.io/uninitialized, operator: Exists}
        - {key: node.kubernetes.io/not-ready, operator: Exists}
        - {key: node.kubernetes.io/network-unavailable, operator: Exists}
        - {key: node.cilium.io/agent-not-ready, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/controlplane, operator: Exists}
        - {key: node-role.kubernetes.io/master, operator: Exists}
        - {key: node-role.kubernetes.io/etcd, operator: Exists}
        # A Node that comes back from a power cut has these two taints until the shim lifts them.
        # The time limit moves the pod off a machine that stays off.
        - {key: node.cloudprovider.kubernetes.io/shutdown, operator: Exists}
        - {key: node.kubernetes.io/out-of-service, operator: Equal, value: muster, effect: NoExecute, tolerationSeconds: 300}
      containers:
        - name: muster-ccm
          image: "localhost/muster:0.3.0"
          imagePullPolicy: IfNotPresent
          command: [muster-ccm]
          args:
            - "--bind-address=127.0.0.1"
            - "--cloud-config=/etc/muster/cloud-config.yaml"
            - "--fallback-api-servers=127.0.0.1:6443,127.0.0.1:7445,127.0.0.1:7443,127.0.0.1:443,127.0.0.1:6444,[::1]:6443,[::1]:6444,[::1]:7443"
            - "--leader-elect=true"
            - "--profiling=false"
            - "--secure-port=10268"
          ports:
            - {name: metrics, containerPort: 10268, hostPort: 10268}
          startupProbe:
            httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10268, path: /healthz}
            timeoutSeconds: 10
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10268, path: /healthz}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10268, path: /healthz}
            timeoutSeconds: 10
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: cloud-config, mountPath: /etc/muster, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: cloud-config
          secret:
            secretName: "muster-cloud-config"
        - {name: tmp, emptyDir: {}}
