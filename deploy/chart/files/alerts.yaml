groups:
  - name: gpuslice
    rules:
      - alert: GPUSliceNoLeader
        expr: absent(gpuslice_scheduler_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gpuslice scheduler leads, so no GPU pod is placed.
      - alert: GPUSliceOverbooked
        expr: gpuslice_gpu_memory_granted_bytes > gpuslice_gpu_memory_capacity_bytes
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.index }} of {{ $labels.node }} has more granted than it offers. Was its memory scaling lowered?"
      - alert: GPUSlicePluginDisconnected
        expr: gpuslice_node_nri_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The plugin on {{ $labels.node }} can't reach containerd. Run gpuslice doctor there."
      - alert: GPUSliceGPUUnavailable
        expr: gpuslice_gpu_available == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.index }} of {{ $labels.node }} takes no new slices. gpuslice status says why."
      - alert: GPUSliceValidatorOff
        expr: gpuslice_node_validator_enabled == 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "On {{ $labels.node }} a GPU container can start without its GPU while the plugin is down."
      - alert: GPUSlicePodsWaiting
        expr: gpuslice_pending_pods > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} pods wait with the reason {{ $labels.reason }}. Run gpuslice explain on one."
      - alert: GPUSliceOveruse
        expr: gpuslice_container_memory_used_bytes > gpuslice_container_memory_limit_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} uses more GPU memory than its slice."
      - alert: GPUSliceContainersRefused
        expr: increase(gpuslice_node_refused_containers_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: A plugin keeps refusing containers. Their pods' events say why.
      - alert: GPUSliceSlowHooks
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(gpuslice_node_hook_duration_seconds_bucket[10m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A plugin's hooks are nearing the 2 s at which containerd drops it.
