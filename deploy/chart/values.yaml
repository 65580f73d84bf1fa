image:
  repository: gpuslice
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Values of spec.schedulerName that gpuslice answers to. Pods are routed to the first. Add
# hami-scheduler, volcano, koord-scheduler or kai-scheduler once that scheduler is gone.
schedulerNames: [gpuslice]

# The namespaces whose GPU pods are routed to gpuslice and checked. Empty means all.
namespaceSelector: {}
# The nodes that run the plugin. Empty means all.
nodeSelector: {}
# Taints those of them that have GPUs with gpuslice.io/gpu, so that other schedulers send no pod there.
taint: false

resourceNames:
  gpu: nvidia.com/gpu
  gpumem: nvidia.com/gpumem
  gpumemPercentage: nvidia.com/gpumem-percentage
  gpucores: nvidia.com/gpucores
  priority: nvidia.com/priority
# MiB in one unit of volcano.sh/vgpu-memory.
gpuMemoryFactor: 1
# MiB in one unit of gpumem, in limits and quotas.
hamiMemoryFactor: 1
logLevel: info

admission:
  # Whether to route pods with a MutatingAdmissionPolicy. auto does where the cluster serves it.
  mutate: auto

scheduler:
  replicas: 2
  # For pods that name no policy: compact, binpack or spread.
  nodePolicy: compact
  gpuPolicy: compact
  leaseDuration: 15s
  priorityClassName: system-cluster-critical
  nodeSelector: {}
  tolerations: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}

plugin:
  slots: 10
  memoryScaling: 1
  # UUIDs of GPUs not to offer.
  excludeGPUs: []
  # What to offer on a GPU that has no memory of its own. At 0 such a GPU is skipped.
  unifiedMemoryMiB: 0
  # Those four, for single nodes: {NODE: {slots: 20}}.
  nodes: {}

  # builtin, none, or the path of HAMi-core's libvgpu.so on the nodes.
  limiter: builtin
  # Namespaces whose slices get no limiter.
  unlimitedNamespaces: []
  # What the limiter charges for a CUDA context until NVML has measured it.
  contextMemoryMiB: 0
  # warn or evict, for a container that stays above its grant for overuseGrace.
  onOveruse: warn
  overuseGrace: 30s

  # Offer nothing on a node where NRI's validator is off.
  requireValidator: false
  # auto, runtime or expand.
  cdiInjection: auto
  # Namespaces whose containers may reach GPUs through NVIDIA_VISIBLE_DEVICES with no grant.
  visibleDevicesNamespaces: [gpu-operator, nvidia-gpu-operator]
  # How long after its last fault a GPU is offered again.
  quietPeriod: 5m
  probeInterval: 2s
  leaseDuration: 30s

  # Paths on the nodes. An empty one is looked for.
  driverRoot: ""
  criSocket: ""
  runtimeConfig: ""
  nriSocket: /var/run/nri/nri.sock
  cdiDir: /var/run/cdi
  stateDir: /var/lib/gpuslice
  kubeletDir: /var/lib/kubelet

  priorityClassName: system-node-critical
  tolerations:
    - operator: Exists
  resources:
    requests: {cpu: 20m, memory: 64Mi}

metrics:
  # Also export HAMi's metric names.
  hami: false
  # These two need the Prometheus Operator. labels goes on both, and on the dashboard.
  podMonitor: false
  rules: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  labels: {}

uninstall:
  # Lets helm uninstall go on although pods hold grants.
  force: false
