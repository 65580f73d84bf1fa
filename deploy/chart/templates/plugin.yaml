{{- /* RBAC can't say "only its own node". policy-plugin.yaml does. */}}
{{- define "gpuslice.pluginRules" }}
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes/status, pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
namespace:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
{{- end }}
{{- include "gpuslice.rbac" (list . "plugin" (include "gpuslice.pluginRules" .)) }}
---
{{- $p := .Values.plugin }}
{{- /* helm --set gives 1.5 as a string. */}}
{{- range $p.nodes }}{{ if hasKey . "memoryScaling" }}{{ $_ := set . "memoryScaling" (float64 .memoryScaling) }}{{ end }}{{ end }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "gpuslice.metadata" (list . "plugin") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "gpuslice.selector" "plugin" | nindent 6 }}
  updateStrategy:
    # No surge: two plugins on a node would both adjust each container.
    rollingUpdate: {maxUnavailable: 10%, maxSurge: 0}
  template:
    metadata:
      labels: {{- include "gpuslice.selector" "plugin" | nindent 8 }}
    spec:
      serviceAccountName: gpuslice-plugin
      priorityClassName: {{ quote $p.priorityClassName }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ merge (dict) .Values.nodeSelector (dict "kubernetes.io/os" "linux") | toJson }}
      tolerations: {{ toJson $p.tolerations }}
      # NVML names processes by their host PIDs.
      hostPID: true
      containers:
        - name: plugin
          {{- include "gpuslice.image" . | nindent 10 }}
          args: [nri-plugin]
          env:
            - name: GPUSLICE_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- include "gpuslice.commonEnv" . | trim | nindent 12 }}
            {{- include "gpuslice.env" (dict
              "SLOTS" $p.slots "MEMORY_SCALING" $p.memoryScaling "EXCLUDE_GPU" (join "," $p.excludeGPUs)
              "UNIFIED_MEMORY" $p.unifiedMemoryMiB "NODE_OVERRIDES" $p.nodes "TAINT" .Values.taint
              "LIMITER" $p.limiter "UNLIMITED_NAMESPACE" (join "," $p.unlimitedNamespaces) "CONTEXT_MEMORY" $p.contextMemoryMiB
              "ON_OVERUSE" $p.onOveruse "OVERUSE_GRACE" $p.overuseGrace "REQUIRE_VALIDATOR" $p.requireValidator
              "CDI_INJECTION" $p.cdiInjection "VISIBLE_DEVICES_NAMESPACE" (join "," $p.visibleDevicesNamespaces)
              "QUIET_PERIOD" $p.quietPeriod "PROBE_INTERVAL" $p.probeInterval "LEASE_DURATION" $p.leaseDuration
              "HOST_ROOT" "/host" "DRIVER_ROOT" $p.driverRoot "CRI_SOCKET" $p.criSocket "RUNTIME_CONFIG" $p.runtimeConfig
              "NRI_SOCKET" $p.nriSocket "CDI_DIR" $p.cdiDir "STATE_DIR" $p.stateDir "KUBELET_DIR" $p.kubeletDir) | trim | nindent 12 }}
          resources: {{ toJson $p.resources }}
          {{- include "gpuslice.probes" . | nindent 10 }}
          securityContext:
            # NVML opens the GPUs' device nodes.
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            # The GPU Operator mounts its driver after we may have started.
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            # The directory, since the runtime makes a new socket at each start.
            - {name: nri, mountPath: {{ dir $p.nriSocket | quote }}}
            - {name: cdi, mountPath: {{ quote $p.cdiDir }}}
            - {name: state, mountPath: {{ quote $p.stateDir }}}
      volumes:
        - {name: host, hostPath: {path: /, type: Directory}}
        - {name: nri, hostPath: {path: {{ dir $p.nriSocket | quote }}, type: DirectoryOrCreate}}
        - {name: cdi, hostPath: {path: {{ quote $p.cdiDir }}, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: {{ quote $p.stateDir }}, type: DirectoryOrCreate}}
