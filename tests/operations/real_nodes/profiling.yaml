# A team's namespace, with a user who may borrow GPUs and one who may not.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: agents}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: router, namespace: agents}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant, namespace: agents}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: borrower, namespace: agents}}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {name: edit, namespace: agents}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
    subjects: [{kind: ServiceAccount, name: tenant}, {kind: ServiceAccount, name: borrower}]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: borrower}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tailgate-profiler}
    subjects: [{kind: ServiceAccount, name: borrower, namespace: agents}]
  - {apiVersion: v1, kind: Secret, metadata: {name: token, namespace: agents}, stringData: {token: from-the-env}}
  - apiVersion: v1
    kind: PersistentVolume
    metadata: {name: data}
    spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /var/tmp}}
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data, namespace: agents}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  - apiVersion: v1
    kind: Service
    metadata: {name: router, namespace: agents}
    spec: {selector: {app: router}, ports: [{port: 8123}]}
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: {name: router-egress, namespace: agents}
    spec: {podSelector: {matchLabels: {app: router}}, policyTypes: [Egress]}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: router, namespace: agents}
    spec:
      replicas: 4
      selector: {matchLabels: {app: router}}
      template:
        metadata: {labels: {app: router}}
        spec:
          serviceAccountName: router
          nodeSelector: {kubernetes.io/hostname: several}
          volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
          containers:
            - name: main
              image: service:1
              args: [embeddings, --api-key, from-the-args]
              env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: token, key: token}}}]
              ports: [{name: api, containerPort: 8123}]
              readinessProbe: {httpGet: {path: /healthz, port: api}}
              resources: {limits: {nvidia.com/gpu: 1}}
              volumeMounts: [{name: data, mountPath: /data}]
