# Generated from the types by `tailgate crds`.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: degradationbudgets.tailgate.dev
spec:
  group: tailgate.dev
  names:
    categories:
    - tailgate
    kind: DegradationBudget
    plural: degradationbudgets
    shortNames:
    - dfb
    singular: degradationbudget
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.maxDF
      name: Max DF
      type: number
    - jsonPath: .spec.maxLatency
      name: Max latency
      type: string
    - jsonPath: .status.upTo
      name: Up to
      type: string
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .status.pods
      name: Pods
      type: integer
    - jsonPath: .status.held
      name: Held
      type: integer
    - jsonPath: .status.worstDF
      name: Worst DF
      type: string
    - jsonPath: .status.predicted
      name: Predicted
      priority: 1
      type: string
    - jsonPath: .status.observed.latency
      name: Observed
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Met')].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A limit on how much sharing a GPU may slow some pods. No new pod is placed
          where it would break it.
        properties:
          spec:
            description: How much sharing a GPU may slow the selected pods.
            properties:
              action:
                default: Hold
                description: |-
                  What happens to a pod that would break the budget. Hold: it goes elsewhere, or waits. Reject: the same,
                  but it is refused if no node is open when it is created. Annotate: it runs, and the breach is recorded.
                enum:
                - Hold
                - Reject
                - Annotate
                type: string
              lend:
                description: |-
                  Idle, the default: pods that yield may use the selected pods' idle GPU time. Never: nothing is loaded into the
                  selected pods, and a neighbour that yields counts as always busy.
                enum:
                - Idle
                - Never
                - null
                nullable: true
                type: string
              maxDF:
                description: The most that latency may grow, as a multiple of the latency alone on the GPU.
                nullable: true
                type: number
                x-kubernetes-validations:
                - message: "maxDF must be 1 or more: it is latency shared divided by latency alone"
                  rule: self >= 1.0
              maxLatency:
                description: The highest latency, such as 10ms.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: maxLatency is a time above zero with its unit, such as 10ms or 1.5s
                  rule: >-
                    self.matches('^([0-9]{1,6}([.][0-9]{1,3})?(us|ms|s|m|h))+$') && duration(self)
                    > duration('0s')
              maxWait:
                default: 5m
                description: >-
                  How long a selected pod that would harm only itself waits, before it runs on
                  the least bad node.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: maxWait is a time with its unit, such as 30s or 5m, or Forever
                  rule: self == 'Forever' || self.matches('^([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+$')
              metric:
                default: Response
                description: >-
                  The latency that the limits apply to. The token metrics need the profile of a
                  streaming server.
                enum:
                - Response
                - TimeToFirstToken
                - TimeBetweenTokens
                type: string
              observe:
                description: The pods' own latency histogram in Prometheus, to hold the prediction against.
                nullable: true
                properties:
                  histogram:
                    description: >-
                      The histogram's name, without _bucket. Its series need the labels namespace and
                      pod.
                    maxLength: 200
                    minLength: 1
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: Only the series that have these labels count.
                    maxProperties: 16
                    type: object
                  unit:
                    default: Seconds
                    description: The unit of its bucket bounds.
                    enum:
                    - Seconds
                    - Milliseconds
                    - Microseconds
                    type: string
                  window:
                    default: 5m
                    description: How far back to look. It should span four scrapes or more.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: window is a time from 5s to 24h, such as 5m
                      rule: >-
                        self.matches('^([0-9]{1,5}(s|m|h))+$') && duration(self) >= duration('5s') &&
                        duration(self) <= duration('24h')
                required:
                - histogram
                type: object
              percentile:
                default: p99
                description: The percentile that the limits apply to.
                enum:
                - p50
                - p95
                - p99
                - p99.9
                type: string
              rolloutOverlap:
                default: true
                description: >-
                  Whether, in a rolling update, a new pod may overlap the pod that it replaces
                  and break the budget meanwhile.
                type: boolean
              selector:
                description: The GPU pods of this namespace that the budget protects. {} selects them all.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          maxLength: 317
                          minLength: 1
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          maxItems: 256
                          nullable: true
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 64
                    nullable: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    maxProperties: 64
                    nullable: true
                    type: object
                type: object
              workload:
                description: Describes the selected pods, with no edit to their template, and wins over it.
                nullable: true
                properties:
                  burst:
                    description: The mean number of requests that arrive together; 1 is Poisson traffic.
                    maximum: 1000.0
                    minimum: 1.0
                    nullable: true
                    type: number
                  class:
                    description: The workload class, whose profile describes the pods.
                    maxLength: 63
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: a class is letters, digits, '-', '_' and '.', with a letter or digit at each end
                      rule: self.matches('^[A-Za-z0-9]([-_.A-Za-z0-9]*[A-Za-z0-9])?$')
                  contexts:
                    description: How many processes of each container use the GPU.
                    format: uint32
                    maximum: 64.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  gpuMemory:
                    description: "Each pod's GPU memory, context included: a quantity (20Gi) or a share (90%)."
                    maxLength: 32
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: gpuMemory is a quantity such as 20Gi, or a share such as 90%
                      rule: "self.matches('^(100|[1-9]?[0-9]([.][0-9]{1,2})?)%$') ? double(self.replace('%', '')) > 0.0 : isQuantity(self) && !quantity(self).isLessThan(quantity('1Mi'))"
                  rate:
                    description: Requests a second to each pod at the peak, or max for back to back.
                    maximum: 1000000000.0
                    minimum: 1.0e-6
                    pattern: ^(max|[1-9][0-9]*(\.[0-9]+)?|0\.0*[1-9][0-9]*)$
                    x-kubernetes-preserve-unknown-fields: true
                type: object
            required:
            - selector
            type: object
            x-kubernetes-validations:
            - message: "a budget needs a limit: set maxDF (such as 1.5), maxLatency (such as 10ms) or both"
              rule: has(self.maxDF) || has(self.maxLatency)
          status:
            nullable: true
            properties:
              conditions:
                description: Met says whether the budget holds, and if not, why.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              held:
                default: 0
                description: The selected pods for which no node is open.
                format: uint32
                minimum: 0.0
                type: integer
              observed:
                description: What Prometheus says of the selected pods.
                nullable: true
                properties:
                  latency:
                    description: The highest observed latency of a selected pod.
                    nullable: true
                    type: string
                  message:
                    default: ""
                    type: string
                  overBudget:
                    description: The pods that are observed over the budget. Their GPUs take no new neighbours.
                    items:
                      type: string
                    type: array
                  reason:
                    default: ""
                    description: WithinBudget, OverBudget, Inconclusive, NoData or Unavailable.
                    type: string
                type: object
              overBudget:
                default: 0
                description: The selected pods that are predicted to be over the budget.
                format: uint32
                minimum: 0.0
                type: integer
              pods:
                default: 0
                description: The selected GPU pods, bound or waiting.
                format: uint32
                minimum: 0.0
                type: integer
              predicted:
                description: The highest estimated latency of a selected pod.
                nullable: true
                type: string
              upTo:
                description: "The figures that are held against the limits, in their units: the highest upper bound of a selected pod."
                nullable: true
                type: string
              worstDF:
                description: The highest estimated DF of a selected pod, or "saturated".
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: DegradationBudget
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: gpureports.tailgate.dev
spec:
  group: tailgate.dev
  names:
    categories:
    - tailgate
    kind: GpuReport
    plural: gpureports
    singular: gpureport
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.renewed
      name: Renewed
      type: date
    - jsonPath: .spec.problems[0]
      name: Problem
      type: string
    - jsonPath: .spec.choosing.state
      name: Choosing
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Which GPU each pod of one node got, and what it takes of it. Only that node's
          agent writes it.
        properties:
          spec:
            properties:
              choosing:
                description: Absent unless the agent was told to choose GPUs.
                nullable: true
                properties:
                  gpus:
                    description: By NVML's index, which is the number in a pod's annotation.
                    items:
                      properties:
                        resource:
                          description: >-
                            The resource under which it can be chosen. Absent while it is unhealthy, split
                            by MIG or not offered.
                          nullable: true
                          type: string
                        uuid:
                          description: Empty if NVML has never told it.
                          type: string
                      required:
                      - uuid
                      type: object
                    type: array
                  lends:
                    description: The agent gives tailgate's library to the pods that have a role.
                    type: boolean
                  reason:
                    description: Why it does not work.
                    type: string
                  state:
                    enum:
                    - Working
                    - Restarting
                    - Unavailable
                    type: string
                required:
                - state
                type: object
              pods:
                additionalProperties:
                  properties:
                    devices:
                      additionalProperties:
                        items:
                          type: string
                        type: array
                      description: By container name, the GPU of each of its replicas.
                      type: object
                    library:
                      description: Absent for a pod that has no role.
                      nullable: true
                      properties:
                        busyPercent:
                          description: >-
                            The share of the last minute in which a server had work in flight, or a job had
                            to wait.
                          format: uint32
                          minimum: 0.0
                          nullable: true
                          type: integer
                        held:
                          description: The agent keeps the job off the GPU altogether.
                          type: boolean
                        lapse:
                          description: >-
                            How a pod fails its role. A server then does not signal, and a job does not
                            yield.
                          enum:
                          - NotGiven
                          - NotLoaded
                          - Unsupported
                          - OverMemory
                          nullable: true
                          type: string
                        timeToYield:
                          description: >-
                            The longest that a job has lately taken to leave the GPU. Absent until it is
                            measured.
                          maxLength: 32
                          nullable: true
                          type: string
                      type: object
                    name:
                      default: ""
                      description: The pod's namespace and name, for people.
                      type: string
                    usage:
                      description: What each of its containers takes of each GPU.
                      items:
                        properties:
                          busyPercent:
                            description: >-
                              The share of the time in which they do, at its recent peak. Absent likewise,
                              and where the GPU does not tell.
                            format: uint32
                            minimum: 0.0
                            nullable: true
                            type: integer
                          gpu:
                            default: ""
                            type: string
                          memoryMiB:
                            default: 0
                            description: The recent peak.
                            format: uint64
                            minimum: 0.0
                            type: integer
                          processes:
                            description: >-
                              How many of its processes run kernels. Absent until it has been watched for
                              long enough.
                            format: uint32
                            minimum: 0.0
                            nullable: true
                            type: integer
                        type: object
                      type: array
                  type: object
                description: By pod UID.
                type: object
              problems:
                description: What the agent cannot see, and why.
                items:
                  type: string
                type: array
              renewed:
                description: >-
                  When it was written, by the node's clock. Readers only look whether this has
                  changed.
                type: string
              validFor:
                description: How long after a renewal it becomes stale.
                maxLength: 32
                type: string
            required:
            - renewed
            - validFor
            type: object
        required:
        - spec
        title: GpuReport
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: gpuledgers.tailgate.dev
spec:
  group: tailgate.dev
  names:
    categories:
    - tailgate
    kind: GpuLedger
    plural: gpuledgers
    singular: gpuledger
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.gpus
      name: GPUs
      type: string
    - jsonPath: .status.tenants
      name: Tenants
      type: integer
    - jsonPath: .status.freeReplicas
      name: Free replicas
      type: integer
    - jsonPath: .status.overBudget
      name: Over budget
      type: integer
    - jsonPath: .status.roomFor
      name: Room for
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The tenants of one GPU node. Only tailgate writes it.
        properties:
          spec:
            properties:
              claims:
                description: Places that are kept for waiting pods.
                items:
                  description: >-
                    A place that is kept for a waiting pod. Pods of no higher priority are judged
                    as if it were taken.
                  properties:
                    pod:
                      description: The pod that the place was worked out for.
                      properties:
                        arrival:
                          description: Only on a node where the kubelet picks among several GPUs.
                          nullable: true
                          properties:
                            level:
                              description: The most replicas that its GPU can have had, its own included.
                              format: uint32
                              minimum: 0.0
                              type: integer
                            turn:
                              description: A pod with a higher number came later.
                              format: uint32
                              minimum: 0.0
                              type: integer
                          required:
                          - level
                          - turn
                          type: object
                        atCreate:
                          description: >-
                            The entry was written before the API server stored the pod, so a read that
                            finds no pod proves nothing yet.
                          type: boolean
                        described:
                          description: >-
                            A budget has said what the pod takes, at some time. Other pods may have come
                            beside it on that word.
                          type: boolean
                        exception:
                          description: Why the pod may be here although it breaks a budget.
                          nullable: true
                          type: string
                        inputs:
                          description: What the pod was judged by.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        name:
                          type: string
                        uid:
                          type: string
                        written:
                          description: When the entry was last written.
                          type: string
                      required:
                      - inputs
                      - name
                      - uid
                      - written
                      type: object
                    takers:
                      description: |-
                        The UIDs of the pods that may take it: the scheduler cannot tell replicas apart, so it may send any of
                        those that have a place somewhere. Empty when they are too many to list, and then any replica may.
                      items:
                        type: string
                      type: array
                    victims:
                      description: The UIDs of the residents that are evicted to make the place.
                      items:
                        type: string
                      type: array
                  required:
                  - pod
                  - takers
                  type: object
                type: array
              holds:
                description: The yielding pods that the node's agent is to keep off their GPU.
                items:
                  description: >-
                    An order to the node's agent. It lapses, so that no job stays stopped while the
                    server is away.
                  properties:
                    since:
                      description: The agent only looks whether this has changed, and counts by its own clock.
                      type: string
                    uid:
                      type: string
                  required:
                  - since
                  - uid
                  type: object
                type: array
              offenders:
                description: The programs that have lately failed to yield here.
                items:
                  properties:
                    offence:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    program:
                      description: >-
                        A digest of the job's namespace, images, commands and declaration. A change to
                        any of them gets a new chance.
                      type: string
                    until:
                      type: string
                  required:
                  - offence
                  - program
                  - until
                  type: object
                type: array
              tenants:
                description: The pods that are bound to the node, or are being bound.
                items:
                  properties:
                    arrival:
                      description: Only on a node where the kubelet picks among several GPUs.
                      nullable: true
                      properties:
                        level:
                          description: The most replicas that its GPU can have had, its own included.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        turn:
                          description: A pod with a higher number came later.
                          format: uint32
                          minimum: 0.0
                          type: integer
                      required:
                      - level
                      - turn
                      type: object
                    atCreate:
                      description: >-
                        The entry was written before the API server stored the pod, so a read that
                        finds no pod proves nothing yet.
                      type: boolean
                    described:
                      description: >-
                        A budget has said what the pod takes, at some time. Other pods may have come
                        beside it on that word.
                      type: boolean
                    exception:
                      description: Why the pod may be here although it breaks a budget.
                      nullable: true
                      type: string
                    inputs:
                      description: What the pod was judged by.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      type: string
                    uid:
                      type: string
                    written:
                      description: When the entry was last written.
                      type: string
                  required:
                  - inputs
                  - name
                  - uid
                  - written
                  type: object
                type: array
            type: object
          status:
            nullable: true
            properties:
              freeReplicas:
                default: 0
                format: uint32
                minimum: 0.0
                type: integer
              gpus:
                default: ""
                description: The node's GPUs, in words.
                type: string
              models:
                description: The GPU models between which the node's product label has lately flipped.
                items:
                  type: string
                nullable: true
                type: array
              overBudget:
                default: 0
                format: uint32
                minimum: 0.0
                type: integer
              roomFor:
                default: ""
                description: "Whether an unprofiled pod would fit: \"any pod\", \"light pods at most\" or \"none\"."
                type: string
              tenants:
                default: 0
                format: uint32
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: GpuLedger
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: gpuprofiles.tailgate.dev
spec:
  group: tailgate.dev
  names:
    categories:
    - tailgate
    kind: GpuProfile
    plural: gpuprofiles
    singular: gpuprofile
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.gpuModel
      name: GPU
      type: string
    - jsonPath: .spec.quantumMs
      name: Quantum-ms
      type: number
    - jsonPath: .spec.switchMs
      name: Switch-ms
      type: number
    - jsonPath: .spec.memoryMiB
      name: Memory-MiB
      type: integer
    - jsonPath: .spec.driver
      name: Driver
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: How one GPU model slices its time. Written by `tailgate fit`.
        properties:
          spec:
            description: >-
              The round-robin scheduler of one GPU model, as `tailgate fit` found it from
              probes.
            properties:
              driver:
                description: The driver version that was measured.
                maxLength: 64
                nullable: true
                type: string
              gpuModel:
                description: The product name, such as NVIDIA-H200.
                maxLength: 128
                type: string
              memoryMiB:
                description: The whole GPU's memory.
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              quantumMs:
                description: The longest that one context keeps the GPU while another waits.
                format: double
                maximum: 1000.0
                minimum: 0.01
                type: number
              switchMs:
                description: The time lost when the GPU changes context.
                format: double
                maximum: 100.0
                minimum: 0.0
                type: number
            required:
            - gpuModel
            - quantumMs
            - switchMs
            type: object
        required:
        - spec
        title: GpuProfile
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/compare-options: IgnoreExtraneous
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: workloadprofiles.tailgate.dev
spec:
  group: tailgate.dev
  names:
    categories:
    - tailgate
    kind: WorkloadProfile
    plural: workloadprofiles
    singular: workloadprofile
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.class
      name: Class
      type: string
    - jsonPath: .spec.gpuModel
      name: GPU
      type: string
    - jsonPath: .spec.solo[0].rate
      name: Rate
      type: string
    - jsonPath: .spec.solo[0].p99Ms
      name: Solo-p99-ms
      type: number
    - jsonPath: .spec.memoryMiB
      name: Memory-MiB
      type: integer
    - jsonPath: .spec.measuredDF
      name: Measured-DF
      type: string
    - jsonPath: .spec.widening
      name: Widening
      type: number
    - jsonPath: .spec.mixes[0].beside
      name: Worst-beside
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What one workload class asks of one GPU model. Written by `tailgate fit`.
        properties:
          spec:
            description: >-
              One class on one GPU model, as `tailgate fit` found it from runs alone and
              beside probes.
            properties:
              batch:
                description: A batch command. It serves no requests, and repeats its pass for ever.
                type: boolean
              batchTimerMs:
                description: The part of a request's host time in which its batch stays open for others.
                format: double
                maximum: 3600000.0
                minimum: 0.0
                nullable: true
                type: number
              batching:
                description: How it serves several requests at once. Without this it serves them one by one.
                nullable: true
                properties:
                  growth:
                    description: What each further request adds to a pass, as a share of the pass.
                    format: double
                    maximum: 1.0
                    minimum: 0.0
                    type: number
                  joinSingly:
                    description: >-
                      New requests join a stream's batch one by one, each with a first pass of its
                      own.
                    type: boolean
                  threadSlowdown:
                    description: |-
                      Set for a pool of threads, where a new request slows those that are under way. Among others, a request takes
                      this many times its host time, as when the threads wait for one interpreter lock.
                    format: double
                    maximum: 4.0
                    minimum: 0.1
                    nullable: true
                    type: number
                  width:
                    description: The most requests that it serves at once.
                    format: uint32
                    maximum: 1024.0
                    minimum: 1.0
                    type: integer
                  workGrowth:
                    description: |-
                      What each further request adds to the GPU work of a pass, where that is more than `growth`. A launch-bound
                      pass hides it, as far as it has time for launching.
                    format: double
                    maximum: 1.0
                    minimum: 0.0
                    nullable: true
                    type: number
                required:
                - growth
                - width
                type: object
              burst:
                description: >-
                  The mean number of requests that arrive together, for pods that declare none.
                  The default is 1.
                maximum: 1000.0
                minimum: 1.0
                nullable: true
                type: number
              busyShare:
                description: |-
                  The share of the time that a batch command keeps the GPU busy alone, where its host is the limit. It is
                  seen only briefly, so the upper bound does not count on it.
                format: double
                maximum: 1.0
                minimum: 0.01
                nullable: true
                type: number
              class:
                description: The value of tailgate.dev/class on the pods that this describes.
                maxLength: 63
                type: string
              contention:
                description: >-
                  How much other MPS clients slow it, and it them. An MPS profile has this, and
                  no other does.
                nullable: true
                properties:
                  arithmetic:
                    description: >-
                      Arithmetic draws power, and at its limit the GPU lowers the clock for every
                      client.
                    properties:
                      pressure:
                        description: What it does to its neighbours when it runs back to back. An antagonist has 1.
                        format: double
                        type: number
                      slowdown:
                        description: >-
                          What its service time is multiplied by when every other replica is an
                          antagonist.
                        format: double
                        type: number
                    required:
                    - pressure
                    - slowdown
                    type: object
                  memory:
                    description: What was measured beside antagonists of one kind.
                    properties:
                      pressure:
                        description: What it does to its neighbours when it runs back to back. An antagonist has 1.
                        format: double
                        type: number
                      slowdown:
                        description: >-
                          What its service time is multiplied by when every other replica is an
                          antagonist.
                        format: double
                        type: number
                    required:
                    - pressure
                    - slowdown
                    type: object
                required:
                - arithmetic
                - memory
                type: object
              corrections:
                description: >-
                  Each brings a simulated latency alone into the interval that was measured at
                  one of the rates in `solo`.
                items:
                  properties:
                    factor:
                      format: double
                      type: number
                    metric:
                      enum:
                      - Response
                      - TimeToFirstToken
                      - TimeBetweenTokens
                      type: string
                    percentile:
                      enum:
                      - p50
                      - p95
                      - p99
                      - p99.9
                      type: string
                    rate:
                      maximum: 1000000000.0
                      minimum: 1.0e-6
                      pattern: ^(max|[1-9][0-9]*(\.[0-9]+)?|0\.0*[1-9][0-9]*)$
                      x-kubernetes-preserve-unknown-fields: true
                    short:
                      description: The run was too short to rule the simulated latency out.
                      type: boolean
                  required:
                  - factor
                  - metric
                  - percentile
                  - rate
                  type: object
                type: array
              defaultRate:
                description: >-
                  The rate of pods that declare none. The default is the highest paced rate in
                  `solo`.
                maximum: 1000000000.0
                minimum: 1.0e-6
                pattern: ^(max|[1-9][0-9]*(\.[0-9]+)?|0\.0*[1-9][0-9]*)$
                x-kubernetes-preserve-unknown-fields: true
              gpuModel:
                description: >-
                  The product name, such as NVIDIA-H200. Under MPS the replicas follow it, as in
                  NVIDIA-H200-MPS-4.
                maxLength: 128
                type: string
              measuredDF:
                description: The range of the DFs in `mixes`, for people.
                maxLength: 64
                nullable: true
                type: string
              memoryMiB:
                description: Peak GPU memory, context included.
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              mixes:
                description: The mixes that it was measured in, worst first.
                items:
                  properties:
                    beside:
                      description: Its neighbours, each as class@rate.
                      maxLength: 1024
                      type: string
                    df:
                      description: Its p99 in the mix ÷ its p99 alone.
                      format: double
                      type: number
                    rate:
                      maximum: 1000000000.0
                      minimum: 1.0e-6
                      pattern: ^(max|[1-9][0-9]*(\.[0-9]+)?|0\.0*[1-9][0-9]*)$
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - beside
                  - df
                  - rate
                  type: object
                maxItems: 64
                type: array
              overheadMs:
                description: The time that each request spends outside the worker, where it delays no other.
                format: double
                maximum: 3600000.0
                minimum: 0.0
                nullable: true
                type: number
              prefillWithDecode:
                description: The pass for new requests also makes a token for those under way.
                type: boolean
              request:
                description: The work for one request, up to its answer or its first token.
                properties:
                  backToBackMs:
                    description: The same in a back-to-back run, where that was measured besides paced ones.
                    maxLength: 4096
                    nullable: true
                    pattern: ^\s*([0-9]+(\.[0-9]+)?(:[1-9][0-9]*)?(\s+|$)){1,96}$
                    type: string
                  launchShare:
                    default: 0.0
                    description: >-
                      The share of the host time in which it launches work, and which goes on while
                      it waits for a turn.
                    format: double
                    maximum: 1.0
                    minimum: 0.0
                    type: number
                  longestShare:
                    default: 0.0
                    description: The share of the work that is in its longest segment.
                    format: double
                    maximum: 1.0
                    minimum: 0.0
                    type: number
                  segments:
                    description: Its segments, as a function of its GPU work.
                    properties:
                      base:
                        format: double
                        type: number
                      slope:
                        default: 0.0
                        format: double
                        type: number
                    required:
                    - base
                    type: object
                  segmentsDoubt:
                    description: >-
                      The segments that the upper bound assumes, as a multiple, where the runs leave
                      their number in doubt.
                    format: double
                    maximum: 1000.0
                    minimum: 1.0
                    nullable: true
                    type: number
                  serviceMs:
                    description: Its length alone and without wake-up, as `value:count` pairs.
                    maxLength: 4096
                    pattern: ^\s*([0-9]+(\.[0-9]+)?(:[1-9][0-9]*)?(\s+|$)){1,96}$
                    type: string
                  workMs:
                    description: Its GPU work, as a function of its length. The rest of the length is host time.
                    properties:
                      base:
                        format: double
                        type: number
                      slope:
                        default: 0.0
                        format: double
                        type: number
                    required:
                    - base
                    type: object
                required:
                - segments
                - serviceMs
                - workMs
                type: object
              solo:
                description: The runs alone that it kept up with.
                items:
                  properties:
                    p50Ms:
                      format: double
                      type: number
                    p99Ms:
                      format: double
                      type: number
                    rate:
                      maximum: 1000000000.0
                      minimum: 1.0e-6
                      pattern: ^(max|[1-9][0-9]*(\.[0-9]+)?|0\.0*[1-9][0-9]*)$
                      x-kubernetes-preserve-unknown-fields: true
                    requests:
                      format: uint32
                      minimum: 0.0
                      type: integer
                  required:
                  - p50Ms
                  - p99Ms
                  - rate
                  - requests
                  type: object
                maxItems: 64
                type: array
              source:
                default: {}
                description: What was measured.
                properties:
                  command:
                    maxLength: 4096
                    nullable: true
                    type: string
                  commandDigest:
                    description: Tells the measured container's command and arguments from any others.
                    nullable: true
                    type: string
                  date:
                    maxLength: 64
                    nullable: true
                    type: string
                  driver:
                    maxLength: 64
                    nullable: true
                    type: string
                  image:
                    maxLength: 512
                    nullable: true
                    type: string
                type: object
              stream:
                description: The further tokens of a streamed answer.
                nullable: true
                properties:
                  token:
                    description: The work for each token after the first.
                    properties:
                      backToBackMs:
                        description: The same in a back-to-back run, where that was measured besides paced ones.
                        maxLength: 4096
                        nullable: true
                        pattern: ^\s*([0-9]+(\.[0-9]+)?(:[1-9][0-9]*)?(\s+|$)){1,96}$
                        type: string
                      launchShare:
                        default: 0.0
                        description: >-
                          The share of the host time in which it launches work, and which goes on while
                          it waits for a turn.
                        format: double
                        maximum: 1.0
                        minimum: 0.0
                        type: number
                      longestShare:
                        default: 0.0
                        description: The share of the work that is in its longest segment.
                        format: double
                        maximum: 1.0
                        minimum: 0.0
                        type: number
                      segments:
                        description: Its segments, as a function of its GPU work.
                        properties:
                          base:
                            format: double
                            type: number
                          slope:
                            default: 0.0
                            format: double
                            type: number
                        required:
                        - base
                        type: object
                      segmentsDoubt:
                        description: >-
                          The segments that the upper bound assumes, as a multiple, where the runs leave
                          their number in doubt.
                        format: double
                        maximum: 1000.0
                        minimum: 1.0
                        nullable: true
                        type: number
                      serviceMs:
                        description: Its length alone and without wake-up, as `value:count` pairs.
                        maxLength: 4096
                        pattern: ^\s*([0-9]+(\.[0-9]+)?(:[1-9][0-9]*)?(\s+|$)){1,96}$
                        type: string
                      workMs:
                        description: Its GPU work, as a function of its length. The rest of the length is host time.
                        properties:
                          base:
                            format: double
                            type: number
                          slope:
                            default: 0.0
                            format: double
                            type: number
                        required:
                        - base
                        type: object
                    required:
                    - segments
                    - serviceMs
                    - workMs
                    type: object
                  tokens:
                    description: The tokens in an answer, the first included, as `value:count` pairs.
                    maxLength: 4096
                    pattern: ^\s*([0-9]+(\.[0-9]+)?(:[1-9][0-9]*)?(\s+|$)){1,96}$
                    type: string
                required:
                - token
                - tokens
                type: object
              throttling:
                description: >-
                  How many times slower the GPU's clock was, at its limit of power or heat, while
                  this kept it busy.
                format: double
                maximum: 10.0
                minimum: 1.0
                nullable: true
                type: number
              timeToYieldMs:
                description: >-
                  The longest that it runs before it can yield the GPU. Known where it was
                  profiled with `,yield`.
                format: double
                maximum: 3600000.0
                minimum: 0.0
                nullable: true
                type: number
              wakeUp:
                description: >-
                  How much slower a request is after a pause. Absent when no paced run was
                  measured.
                nullable: true
                properties:
                  extraMs:
                    description: The host time that a request adds after a long pause.
                    format: double
                    maximum: 3600000.0
                    minimum: 0.0
                    type: number
                  halfAfterMs:
                    description: The pause after which half of that is added.
                    format: double
                    maximum: 3600000.0
                    minimum: 0.001
                    type: number
                  launchShare:
                    default: 0.0
                    description: >-
                      The share of it that comes after the first launch, and so overlaps the wait for
                      a turn.
                    format: double
                    maximum: 1.0
                    minimum: 0.0
                    type: number
                required:
                - extraMs
                - halfAfterMs
                type: object
              widening:
                description: Multiplies the upper bound, because measured mixes exceeded the model's own.
                format: double
                maximum: 1000.0
                minimum: 1.0
                nullable: true
                type: number
            required:
            - class
            - gpuModel
            - request
            type: object
        required:
        - spec
        title: WorkloadProfile
        type: object
    served: true
    storage: true
