# Where each custom workload keeps its pods, and how many it makes. A ConfigMap named tailgate-kinds among the files
# adds entries of the same form, which win over these.
#
# An entry has:
#   group, kinds   The API group, and each kind with its root, where the other paths start
#   nameLabel      The label in which the controller gives its pods the object's name
#   itemLabel      The label in which it gives them the name of their item, where `at` ends with `*`
#   pods           One item for each sort of pod
#
# An item of `pods` has:
#   at             Where the pod is described. The paths below start there, or at the root after `$`
#   template       The pod template
#   metadata, spec, containers
#                  In place of a template: lists of paths to the pod's parts
#   resources      The field that a container has its `resources` in, if that has another name
#   name, labels   A suffix for the pods' names, and labels that the controller adds
#   count          The factors of the number of pods. By default there is one pod
#   peak, atLeast  The factors of that number at the autoscaler's limit, and of a floor
#   isStep         It is a template of an Argo Workflow, and counts as often as steps and tasks run it at once
#
# In a path, `*` is every item, and `[a.b/c]` is a key with dots. Of choices joined by `|`, the first that exists
# counts. A factor may be a number, a path, or a path followed by ` - 1`.

- group: serving.kserve.io
  kinds: {InferenceService: ""}
  nameLabel: serving.kserve.io/inferenceservice
  pods:
    - &kserve
      name: predictor
      at: spec.predictor
      metadata: [$.metadata, ""]
      spec: [""]
      containers: [model, huggingface, lightgbm, onnx, paddle, pmml, pytorch, sklearn, tensorflow, triton, xgboost]
      labels: {component: predictor}
      count: [minReplicas | 1]
      peak: [maxReplicas | minReplicas | 1]
      atLeast: [1]
    - {<<: *kserve, name: transformer, at: spec.transformer, containers: [], labels: {component: transformer}}
    - {<<: *kserve, name: explainer, at: spec.explainer, containers: [art], labels: {component: explainer}}

- group: ray.io
  kinds: {RayCluster: spec, RayService: spec.rayClusterConfig, RayJob: spec.rayClusterSpec}
  nameLabel: ray.io/cluster
  suffixed: [RayService, RayJob]
  itemLabel: ray.io/group
  pods:
    - {name: head, at: headGroupSpec, template: template, labels: {ray.io/node-type: head, ray.io/group: headgroup}}
    - at: workerGroupSpecs.*
      template: template
      labels: {ray.io/node-type: worker}
      count: [replicas | 0, numOfHosts | 1]
      atLeast: [minReplicas | 0, numOfHosts | 1]
      peak: [maxReplicas | replicas | minReplicas | 0, numOfHosts | 1]

- group: leaderworkerset.x-k8s.io
  kinds: {LeaderWorkerSet: spec}
  nameLabel: leaderworkerset.sigs.k8s.io/name
  pods:
    - name: leader
      at: leaderWorkerTemplate
      template: leaderTemplate | workerTemplate
      labels: {leaderworkerset.sigs.k8s.io/worker-index: "0"}
      count: [$.replicas | 1]
    - {name: worker, at: leaderWorkerTemplate, template: workerTemplate, count: [$.replicas | 1, size - 1 | 0]}

- group: argoproj.io
  kinds: {Rollout: spec}
  pods: &replicated
    - {template: template, count: [replicas | 1]}

- group: argoproj.io
  kinds: {Workflow: spec, CronWorkflow: spec.workflowSpec}
  nameLabel: workflows.argoproj.io/workflow
  pods:
    - at: templates.*
      metadata: [$.podMetadata, metadata]
      spec: [$, ""]
      containers: [container, script, containerSet.containers.*, sidecars.*]
      isStep: true

- group: serving.knative.dev
  kinds: {Service: spec.template}
  nameLabel: serving.knative.dev/service
  pods:
    - template: ""
      count:
        - metadata.annotations[autoscaling.knative.dev/min-scale] | metadata.annotations[autoscaling.knative.dev/minScale] | 1
      peak:
        - metadata.annotations[autoscaling.knative.dev/max-scale] | metadata.annotations[autoscaling.knative.dev/maxScale] | 0
      atLeast: [1]

- group: kubeflow.org
  kinds:
    JAXJob: spec.jaxReplicaSpecs
    MPIJob: spec.mpiReplicaSpecs
    MXJob: spec.mxReplicaSpecs
    PaddleJob: spec.paddleReplicaSpecs
    PyTorchJob: spec.pytorchReplicaSpecs
    TFJob: spec.tfReplicaSpecs
    XGBoostJob: spec.xgbReplicaSpecs
  nameLabel: training.kubeflow.org/job-name
  itemLabel: training.kubeflow.org/replica-type
  pods:
    - {at: "*", template: template, count: [replicas | 1]}

- group: kubeflow.org
  kinds: {Notebook: spec}
  nameLabel: notebook-name
  pods: *replicated

- group: trainer.kubeflow.org
  kinds: {TrainJob: spec}
  nameLabel: jobset.sigs.k8s.io/jobset-name
  pods:
    - {name: node, at: trainer, metadata: [$], containers: [""], resources: resourcesPerNode, count: [numNodes | 1]}

- group: jobset.x-k8s.io
  kinds: {JobSet: spec}
  nameLabel: jobset.sigs.k8s.io/jobset-name
  itemLabel: jobset.sigs.k8s.io/replicatedjob-name
  pods:
    - {at: replicatedJobs.*, template: template.spec.template, count: [replicas | 1, template.spec.parallelism | 1]}

- group: batch.volcano.sh
  kinds: {Job: spec}
  nameLabel: volcano.sh/job-name
  itemLabel: volcano.sh/task-spec
  pods:
    - {at: tasks.*, template: template, count: [replicas | 0]}

- {group: apps.openshift.io, kinds: {DeploymentConfig: spec}, nameLabel: deploymentconfig, pods: *replicated}
- {group: "", kinds: {ReplicationController: spec}, pods: *replicated}
