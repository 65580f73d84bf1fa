{{- define "gpuslice.schedulerRules" }}
cluster:
  - {apiGroups: [""], resources: [nodes, namespaces, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/binding, pods/eviction, events], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [list, watch, update]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers, csinodes, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
namespace:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, watch, create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [gpuslice-scheduler], verbs: [get, update]}
{{- end }}
{{- include "gpuslice.rbac" (list . "scheduler" (include "gpuslice.schedulerRules" .)) }}
---
{{- $s := .Values.scheduler }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "gpuslice.metadata" (list . "scheduler") | nindent 2 }}
spec:
  replicas: {{ $s.replicas }}
  selector:
    matchLabels: {{- include "gpuslice.selector" "scheduler" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gpuslice.selector" "scheduler" | nindent 8 }}
    spec:
      serviceAccountName: gpuslice-scheduler
      priorityClassName: {{ quote $s.priorityClassName }}
      enableServiceLinks: false
      {{- include "gpuslice.controlPlacement" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "gpuslice.selector" "scheduler" | nindent 14 }}
      containers:
        - name: scheduler
          {{- include "gpuslice.image" . | nindent 10 }}
          args: [scheduler]
          env:
            {{- include "gpuslice.commonEnv" . | trim | nindent 12 }}
            {{- include "gpuslice.env" (dict
              "SCHEDULER_NAME" (join "," .Values.schedulerNames) "NODE_POLICY" $s.nodePolicy "GPU_POLICY" $s.gpuPolicy
              "LEASE_DURATION" $s.leaseDuration) | trim | nindent 12 }}
          resources: {{ toJson $s.resources }}
          {{- include "gpuslice.probes" . | nindent 10 }}
          {{- include "gpuslice.unprivileged" . | nindent 10 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "gpuslice.metadata" (list . "scheduler") | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "gpuslice.selector" "scheduler" | nindent 6 }}
