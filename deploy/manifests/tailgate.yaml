# Generated from deploy/chart by scripts/manifests. Do not edit.
---
# Source: tailgate/templates/server.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tailgate
  namespace: "tailgate"
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tailgate
      app.kubernetes.io/component: server

---
# Source: tailgate/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tailgate
  namespace: "tailgate"
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
---
# Source: tailgate/templates/settings.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: tailgate
  namespace: "tailgate"
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
data:
  # The server follows changes to this.
  settings.yaml: |
    allocation: Distributed
    exempt:
      namespaces:
      - tailgate
      - kube-system
      workloads: []
    hami:
      defaultMemory: 0
      memoryFactor: 1
    hideOtherNamespaces: true
    lending: false
    markers:
      args:
      - idle
      image: tailgate:0.3.0
      imagePullSecrets: []
      priorityClassName: system-node-critical
    mode: Enforce
    movesPerMinute: 10
    namespaceBounds: {}
    nodes: []
    placement: Pack
    preemption: false
    profilesMustMatch: []
    prometheus:
      credentials: []
      url: ""
    rebalance: Never
    reservationTimeout: 45s
    strictestBudget: {}
  # The server reads this when it starts.
  tls.json: "{\"caValidity\":\"3650d\",\"clientCA\":\"\",\"hosts\":[\"tailgate.tailgate.svc\"],\"secret\":\"tailgate-tls\",\"validity\":\"90d\"}"

---
# Source: tailgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailgate
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  # A bound volume rules nodes out.
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  # Patches write verdicts, lift gates and nominate nodes. The admission policy below allows nothing else.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get, patch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [tailgate.dev], resources: [degradationbudgets], verbs: [list, watch]}
  - {apiGroups: [tailgate.dev], resources: [degradationbudgets/status, gpuledgers/status], verbs: [patch]}
  - {apiGroups: [tailgate.dev], resources: [gpuledgers], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [tailgate.dev], resources: [gpureports], verbs: [list, watch]}
  # The server applies the shipped profiles, and upgrades its own CRDs.
  - {apiGroups: [tailgate.dev], resources: [gpuprofiles, workloadprofiles], verbs: [list, watch, create, patch]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - degradationbudgets.tailgate.dev
      - gpuledgers.tailgate.dev
      - gpuprofiles.tailgate.dev
      - gpureports.tailgate.dev
      - workloadprofiles.tailgate.dev
    verbs: [create, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [tailgate]
    verbs: [get, list, watch, patch]
  # A pod under a disruption budget cannot borrow a GPU.
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, devicetaintrules, resourceslices, resourceclaimtemplates], verbs: [list, watch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch]}
  # To free the claim of a refused pod, which from Kubernetes 1.36 takes both. A policy below allows nothing else.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/status, resourceclaims/binding], verbs: [patch]}
---
# Source: tailgate/templates/rbac.yaml
# Whoever may view a namespace may see its budgets, and whoever may edit it may write them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailgate-edit
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - {apiGroups: [tailgate.dev], resources: [degradationbudgets], verbs: [create, update, patch, delete]}
---
# Source: tailgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailgate-view
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [tailgate.dev], resources: [degradationbudgets], verbs: [get, list, watch]}
---
# Source: tailgate/templates/rbac.yaml
# What `tailgate explain`, `top`, `advise` and `report` read. It shows every pod's spec, so it is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailgate-advisor
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
rules:
  - {apiGroups: [""], resources: [nodes, pods, persistentvolumeclaims, persistentvolumes], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [tailgate], verbs: [get]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [tailgate], verbs: [get]}
  - {apiGroups: [tailgate.dev], resources: [degradationbudgets, gpuprofiles, workloadprofiles, gpuledgers, gpureports], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, devicetaintrules, resourceslices, resourceclaims, resourceclaimtemplates], verbs: [list]}
  # `advise pack` counts the Jobs that are queued, and with --at-peak the pods that autoscalers would add.
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list]}
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [list]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
---
# Source: tailgate/templates/rbac.yaml
# What `tailgate profile KIND/NAME` takes, beside the role `edit` in the workload's namespace. Whoever writes ledgers,
# bindings or profiles can get past any budget, so it is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tailgate-profiler
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
rules:
  - {apiGroups: [""], resources: [nodes, pods, persistentvolumeclaims, persistentvolumes], verbs: [list]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [tailgate], verbs: [get]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], resourceNames: [tailgate], verbs: [get]}
  - {apiGroups: [tailgate.dev], resources: [degradationbudgets, gpuprofiles, workloadprofiles, gpuledgers, gpureports], verbs: [list]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, devicetaintrules, resourceslices, resourceclaims, resourceclaimtemplates], verbs: [list]}
  - {apiGroups: [tailgate.dev], resources: [gpuledgers], verbs: [get, update]}
  - {apiGroups: [tailgate.dev], resources: [gpureports], verbs: [get]}
  - {apiGroups: [tailgate.dev], resources: [gpuprofiles, workloadprofiles], verbs: [get, create, update]}
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [apps], resources: [deployments], resourceNames: [tailgate], verbs: [get]}
---
# Source: tailgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tailgate
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tailgate}
subjects:
  - {kind: ServiceAccount, name: tailgate, namespace: "tailgate"}
---
# Source: tailgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tailgate
  namespace: "tailgate"
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
rules:
  # Markers.
  - {apiGroups: [""], resources: [pods], verbs: [create, delete, deletecollection]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [tailgate], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [tailgate], verbs: [get, update]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [tailgate-tls], verbs: [get, list, watch, update]}
---
# Source: tailgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tailgate
  namespace: "tailgate"
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tailgate}
subjects:
  - {kind: ServiceAccount, name: tailgate, namespace: "tailgate"}
---
# Source: tailgate/templates/server.yaml
apiVersion: v1
kind: Service
metadata:
  name: tailgate
  namespace: "tailgate"
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
spec:
  selector:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/component: server
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: metrics}
---
# Source: tailgate/templates/server.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tailgate
  namespace: "tailgate"
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: tailgate
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/component: server
        app.kubernetes.io/name: tailgate
      annotations:
        checksum/settings: "515737672df321dd7e36368ea3b870de5ffd644cbc2f1e3fdc378d8107f702fa"
    spec:
      serviceAccountName: tailgate
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tailgate
              app.kubernetes.io/component: server
      containers:
        -
          name: tailgate
          image: "tailgate:0.3.0"
          imagePullPolicy: IfNotPresent
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 100m
              memory: 192Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          args:
            - serve
            - --namespace=tailgate
            - --listen=0.0.0.0:8443
            - --probe-listen=0.0.0.0:8080
          env:
            - {name: RUST_LOG, value: "info"}
          ports:
            - {name: webhook, containerPort: 8443}
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
---
# Source: tailgate/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: tailgate
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
  annotations:
    # AKS would otherwise edit the namespace selectors, and the next upgrade would conflict with that.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: steer.tailgate.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: tailgate, namespace: "tailgate", port: 443, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["tailgate","kube-system"]
    matchConditions:
      - name: tailgate.dev/asks-for-a-gpu
        expression: >-
          ((object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).exists(c,
            c.?resources.?limits.orValue({}).exists(r,
              (r in ['nvidia.com/gpu', 'nvidia.com/gpu.shared', 'nvidia.com/gpumem', 'nvidia.com/gpumem-percentage',
                'nvidia.com/gpucores'] || r.startsWith('nvidia.com/mig-'))
              && c.resources.limits[r] != '0'))
            && !(request.namespace in ['kai-resource-reservation', 'runai-reservation']
              && has(object.spec.nodeName) && 'runai-gpu-group' in object.metadata.?labels.orValue({})))
          || [object, oldObject].exists(pod, pod != null
            && ['gpu-fraction', 'gpu-memory'].exists(key, key in pod.metadata.?annotations.orValue({}))
            && (pod.spec.?schedulerName.orValue('default-scheduler') != 'default-scheduler'
              || ['kai.scheduler/queue', 'runai-gpu-group'].exists(key, key in pod.metadata.?labels.orValue({}))))
    reinvocationPolicy: IfNeeded
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
  - name: first.steer.tailgate.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: tailgate, namespace: "tailgate", port: 443, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["tailgate","kube-system"]
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: "*"}
    matchConditions:
      - name: tailgate.dev/asks-for-a-gpu
        expression: >-
          ((object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).exists(c,
            c.?resources.?limits.orValue({}).exists(r,
              (r in ['nvidia.com/gpu', 'nvidia.com/gpu.shared', 'nvidia.com/gpumem', 'nvidia.com/gpumem-percentage',
                'nvidia.com/gpucores'] || r.startsWith('nvidia.com/mig-'))
              && c.resources.limits[r] != '0'))
            && !(request.namespace in ['kai-resource-reservation', 'runai-reservation']
              && has(object.spec.nodeName) && 'runai-gpu-group' in object.metadata.?labels.orValue({})))
          || [object, oldObject].exists(pod, pod != null
            && ['gpu-fraction', 'gpu-memory'].exists(key, key in pod.metadata.?annotations.orValue({}))
            && (pod.spec.?schedulerName.orValue('default-scheduler') != 'default-scheduler'
              || ['kai.scheduler/queue', 'runai-gpu-group'].exists(key, key in pod.metadata.?labels.orValue({}))))
    reinvocationPolicy: IfNeeded
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 10
  - name: steer-claims.tailgate.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: tailgate, namespace: "tailgate", port: 443, path: /mutate}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["tailgate","kube-system"]
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: "*"}
    matchConditions:
      - name: tailgate.dev/has-only-claims
        expression: >-
          (size(object.spec.?resourceClaims.orValue([])) > 0
            || object.spec.?containers.orValue([]).exists(c,
              c.?resources.?limits.orValue({}).exists(r, r.startsWith('deviceclass.resource.kubernetes.io/')))) && !(
          ((object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).exists(c,
            c.?resources.?limits.orValue({}).exists(r,
              (r in ['nvidia.com/gpu', 'nvidia.com/gpu.shared', 'nvidia.com/gpumem', 'nvidia.com/gpumem-percentage',
                'nvidia.com/gpucores'] || r.startsWith('nvidia.com/mig-'))
              && c.resources.limits[r] != '0'))
            && !(request.namespace in ['kai-resource-reservation', 'runai-reservation']
              && has(object.spec.nodeName) && 'runai-gpu-group' in object.metadata.?labels.orValue({})))
          || [object, oldObject].exists(pod, pod != null
            && ['gpu-fraction', 'gpu-memory'].exists(key, key in pod.metadata.?annotations.orValue({}))
            && (pod.spec.?schedulerName.orValue('default-scheduler') != 'default-scheduler'
              || ['kai.scheduler/queue', 'runai-gpu-group'].exists(key, key in pod.metadata.?labels.orValue({})))))
    reinvocationPolicy: IfNeeded
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
  # An exempt pod's claim takes a share too, so this entry leaves out no namespace.
  - name: allocate.tailgate.dev
    admissionReviewVersions:
    - v1
    clientConfig:
      service:
        name: tailgate
        namespace: tailgate
        path: /allocate
        port: 443
    rules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [resourceclaims/status], scope: "*"}
    matchConditions:
      - name: tailgate.dev/gets-a-gpu
        expression: >-
          !oldObject.?status.?allocation.hasValue()
          && object.?status.?allocation.?devices.?results.orValue([]).exists(result, result.driver == 'gpu.nvidia.com')
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
---
# Source: tailgate/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: tailgate
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
  annotations:
    # By this, `tailgate pause` and the other commands find the install.
    tailgate.dev/namespace: "tailgate"
    admissions.enforcer/disabled: "true"
webhooks:
  - name: pods.tailgate.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: tailgate, namespace: "tailgate", port: 443, path: /validate}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["tailgate","kube-system"]
    matchConditions:
      - name: tailgate.dev/asks-for-a-gpu
        expression: >-
          ((object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).exists(c,
            c.?resources.?limits.orValue({}).exists(r,
              (r in ['nvidia.com/gpu', 'nvidia.com/gpu.shared', 'nvidia.com/gpumem', 'nvidia.com/gpumem-percentage',
                'nvidia.com/gpucores'] || r.startsWith('nvidia.com/mig-'))
              && c.resources.limits[r] != '0'))
            && !(request.namespace in ['kai-resource-reservation', 'runai-reservation']
              && has(object.spec.nodeName) && 'runai-gpu-group' in object.metadata.?labels.orValue({})))
          || [object, oldObject].exists(pod, pod != null
            && ['gpu-fraction', 'gpu-memory'].exists(key, key in pod.metadata.?annotations.orValue({}))
            && (pod.spec.?schedulerName.orValue('default-scheduler') != 'default-scheduler'
              || ['kai.scheduler/queue', 'runai-gpu-group'].exists(key, key in pod.metadata.?labels.orValue({}))))
      # HAMi and KAI label a pod while they bind it, and that is no edit.
      - name: tailgate.dev/is-new-or-edited
        expression: >-
          request.operation == 'CREATE'
          || [object, oldObject].exists(pod, pod.metadata.?labels.orValue({}).exists(key,
            key != 'hami.io/vgpu-node' && !key.startsWith('runai-gpu-group')
            && object.metadata.?labels[?key] != oldObject.metadata.?labels[?key]))
          || (object.spec.containers + object.spec.?initContainers.orValue([])).map(container, container.image)
            != (oldObject.spec.containers + oldObject.spec.?initContainers.orValue([])).map(container, container.image)
          || ['gpu-fraction', 'gpu-memory'].exists(key,
            object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
          || ['class', 'rate', 'burst', 'gpu-memory', 'contexts'].exists(name,
            object.metadata.?annotations[?('tailgate.dev/' + name)].orValue('')
            != oldObject.metadata.?annotations[?('tailgate.dev/' + name)].orValue(''))
          || (request.userInfo.username != 'system:serviceaccount:tailgate:tailgate'
            && object.metadata.?annotations[?'tailgate.dev/gpu'].orValue('')
            != oldObject.metadata.?annotations[?'tailgate.dev/gpu'].orValue(''))
    sideEffects: NoneOnDryRun
    failurePolicy: Fail
    timeoutSeconds: 10
  - name: first.pods.tailgate.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: tailgate, namespace: "tailgate", port: 443, path: /validate}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["tailgate","kube-system"]
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/status], scope: "*"}
    matchConditions:
      - name: tailgate.dev/asks-for-a-gpu
        expression: >-
          ((object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).exists(c,
            c.?resources.?limits.orValue({}).exists(r,
              (r in ['nvidia.com/gpu', 'nvidia.com/gpu.shared', 'nvidia.com/gpumem', 'nvidia.com/gpumem-percentage',
                'nvidia.com/gpucores'] || r.startsWith('nvidia.com/mig-'))
              && c.resources.limits[r] != '0'))
            && !(request.namespace in ['kai-resource-reservation', 'runai-reservation']
              && has(object.spec.nodeName) && 'runai-gpu-group' in object.metadata.?labels.orValue({})))
          || [object, oldObject].exists(pod, pod != null
            && ['gpu-fraction', 'gpu-memory'].exists(key, key in pod.metadata.?annotations.orValue({}))
            && (pod.spec.?schedulerName.orValue('default-scheduler') != 'default-scheduler'
              || ['kai.scheduler/queue', 'runai-gpu-group'].exists(key, key in pod.metadata.?labels.orValue({}))))
      # HAMi and KAI label a pod while they bind it, and that is no edit.
      - name: tailgate.dev/is-new-or-edited
        expression: >-
          request.operation == 'CREATE'
          || [object, oldObject].exists(pod, pod.metadata.?labels.orValue({}).exists(key,
            key != 'hami.io/vgpu-node' && !key.startsWith('runai-gpu-group')
            && object.metadata.?labels[?key] != oldObject.metadata.?labels[?key]))
          || (object.spec.containers + object.spec.?initContainers.orValue([])).map(container, container.image)
            != (oldObject.spec.containers + oldObject.spec.?initContainers.orValue([])).map(container, container.image)
          || ['gpu-fraction', 'gpu-memory'].exists(key,
            object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
          || ['class', 'rate', 'burst', 'gpu-memory', 'contexts'].exists(name,
            object.metadata.?annotations[?('tailgate.dev/' + name)].orValue('')
            != oldObject.metadata.?annotations[?('tailgate.dev/' + name)].orValue(''))
          || (request.userInfo.username != 'system:serviceaccount:tailgate:tailgate'
            && object.metadata.?annotations[?'tailgate.dev/gpu'].orValue('')
            != oldObject.metadata.?annotations[?'tailgate.dev/gpu'].orValue(''))
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 10
  - name: pods-claims.tailgate.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: tailgate, namespace: "tailgate", port: 443, path: /validate}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["tailgate","kube-system"]
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/status], scope: "*"}
    matchConditions:
      - name: tailgate.dev/has-only-claims
        expression: >-
          (size(object.spec.?resourceClaims.orValue([])) > 0
            || object.spec.?containers.orValue([]).exists(c,
              c.?resources.?limits.orValue({}).exists(r, r.startsWith('deviceclass.resource.kubernetes.io/')))) && !(
          ((object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([])).exists(c,
            c.?resources.?limits.orValue({}).exists(r,
              (r in ['nvidia.com/gpu', 'nvidia.com/gpu.shared', 'nvidia.com/gpumem', 'nvidia.com/gpumem-percentage',
                'nvidia.com/gpucores'] || r.startsWith('nvidia.com/mig-'))
              && c.resources.limits[r] != '0'))
            && !(request.namespace in ['kai-resource-reservation', 'runai-reservation']
              && has(object.spec.nodeName) && 'runai-gpu-group' in object.metadata.?labels.orValue({})))
          || [object, oldObject].exists(pod, pod != null
            && ['gpu-fraction', 'gpu-memory'].exists(key, key in pod.metadata.?annotations.orValue({}))
            && (pod.spec.?schedulerName.orValue('default-scheduler') != 'default-scheduler'
              || ['kai.scheduler/queue', 'runai-gpu-group'].exists(key, key in pod.metadata.?labels.orValue({})))))
      # HAMi and KAI label a pod while they bind it, and that is no edit.
      - name: tailgate.dev/is-new-or-edited
        expression: >-
          request.operation == 'CREATE'
          || [object, oldObject].exists(pod, pod.metadata.?labels.orValue({}).exists(key,
            key != 'hami.io/vgpu-node' && !key.startsWith('runai-gpu-group')
            && object.metadata.?labels[?key] != oldObject.metadata.?labels[?key]))
          || (object.spec.containers + object.spec.?initContainers.orValue([])).map(container, container.image)
            != (oldObject.spec.containers + oldObject.spec.?initContainers.orValue([])).map(container, container.image)
          || ['gpu-fraction', 'gpu-memory'].exists(key,
            object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
          || ['class', 'rate', 'burst', 'gpu-memory', 'contexts'].exists(name,
            object.metadata.?annotations[?('tailgate.dev/' + name)].orValue('')
            != oldObject.metadata.?annotations[?('tailgate.dev/' + name)].orValue(''))
          || (request.userInfo.username != 'system:serviceaccount:tailgate:tailgate'
            && object.metadata.?annotations[?'tailgate.dev/gpu'].orValue('')
            != oldObject.metadata.?annotations[?'tailgate.dev/gpu'].orValue(''))
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
  - name: binding.tailgate.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: tailgate, namespace: "tailgate", port: 443, path: /bind}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["tailgate","kube-system"]
    rules:
      # The second resource is an older way to bind, which passes the first by.
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding, bindings], scope: "*"}
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
  - name: waiting.tailgate.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: tailgate, namespace: "tailgate", port: 443, path: /bind}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["tailgate","kube-system"]
    sideEffects: NoneOnDryRun
    failurePolicy: Fail
    timeoutSeconds: 3
  # Only the server's dry runs have this label. By them it sees that it is reached.
  - name: reach.tailgate.dev
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: tailgate, namespace: "tailgate", port: 443, path: /reach}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["tailgate","kube-system"]
    rules:
      - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [customresourcedefinitions], scope: "*"}
    objectSelector:
      matchLabels: {tailgate.dev/reach: "true"}
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3

---
# Source: tailgate/templates/jobs.yaml
# A pod's warnings reach only the controller that creates it, so the Job itself is looked at. This refuses nothing.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tailgate-yielding-jobs
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs, cronjobs]}
  variables:
    - {name: job, expression: "has(dyn(object.spec).jobTemplate) ? dyn(object.spec).jobTemplate.spec : dyn(object.spec)"}
    - {name: yields, expression: "variables.job.template.?metadata.?labels[?'tailgate.dev/yield'].orValue('') == 'true'"}
    - name: actions
      expression: >-
        variables.job.?podFailurePolicy.?rules.orValue([])
        .filter(rule, rule.?onPodConditions.orValue([]).exists(condition, condition.type == 'DisruptionTarget'))
        .map(rule, rule.action)
    - {name: retries, expression: "variables.job.?backoffLimitPerIndex.orValue(variables.job.?backoffLimit.orValue(6))"}
  validations:
    - expression: >-
        !variables.yields
        || (size(variables.actions) > 0 && variables.actions[0] != 'Count' ? variables.actions[0] == 'Ignore' : variables.retries > 0)
      message: >-
        its pods yield, so they may be evicted for a server, and that would fail the Job. Give it restartPolicy: Never and
        podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
---
# Source: tailgate/templates/rbac.yaml
# RBAC cannot grant a patch of annotations alone, and a patch of a workload is the power to run anything as anyone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tailgate-only-annotates
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [UPDATE], resources: [deployments, replicasets, statefulsets, daemonsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [UPDATE], resources: [jobs, cronjobs]}
  matchConditions:
    - name: is-tailgate
      expression: request.userInfo.username == 'system:serviceaccount:tailgate:tailgate'
  variables:
    - {name: isStatus, expression: "request.?subResource.orValue('') == 'status'"}
    - {name: new, expression: "variables.isStatus ? dyn(object.status) : dyn(object.spec)"}
    - {name: old, expression: "variables.isStatus ? dyn(oldObject.status) : dyn(oldObject.spec)"}
    - {name: free, expression: "variables.isStatus ? 'nominatedNodeName' : 'schedulingGates'"}
    - name: keepsTheRest
      expression: >-
        variables.old.all(field, field == variables.free || field in variables.new)
        && variables.new.all(field, field == variables.free
          || (field in variables.old && variables.new[field] == variables.old[field]))
  validations:
    - expression: variables.isStatus || variables.keepsTheRest
      message: tailgate changes nothing of a spec but a pod's scheduling gates
    # A write to the status can change the metadata too.
    - expression: >-
        !variables.isStatus || (variables.keepsTheRest
          && object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({})
          && object.metadata.?annotations.orValue({}) == oldObject.metadata.?annotations.orValue({})
          && object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]))
      message: tailgate changes nothing through a pod's status but its nominatedNodeName
---
# Source: tailgate/templates/rbac.yaml
# Whoever may write a claim's status may give any device to any pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tailgate-only-frees-claims
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: ["*"], operations: [UPDATE], resources: [resourceclaims/status]}
  matchConditions:
    - name: is-tailgate
      expression: request.userInfo.username == 'system:serviceaccount:tailgate:tailgate'
  validations:
    - expression: >-
        !object.?status.?allocation.hasValue() && size(oldObject.?status.?reservedFor.orValue([])) <= 1
      message: tailgate only frees a claim, and none that several pods use
---
# Source: tailgate/templates/jobs.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tailgate-yielding-jobs
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: tailgate-yielding-jobs
  validationActions: [Warn]

---
# Source: tailgate/templates/rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tailgate-only-annotates
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
spec: {policyName: tailgate-only-annotates, validationActions: [Deny]}
---
# Source: tailgate/templates/rbac.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tailgate-only-frees-claims
  labels:
    app.kubernetes.io/name: tailgate
    app.kubernetes.io/version: "0.3.0"
spec: {policyName: tailgate-only-frees-claims, validationActions: [Deny]}
