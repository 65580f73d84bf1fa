{{- /* These rights exist only during helm uninstall. The job runs first, so if it refuses, nothing has been removed. */}}
{{- define "gpuslice.uninstallRules" }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
namespace:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, delete]}
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [gpuslice-plugin], verbs: [get, delete]}
{{- end }}
{{- include "gpuslice.rbac" (list . "uninstall" (include "gpuslice.uninstallRules" .)) }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "gpuslice.metadata" (list . "uninstall") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: gpuslice-uninstall
      restartPolicy: Never
      enableServiceLinks: false
      {{- include "gpuslice.controlPlacement" . | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "gpuslice.image" . | nindent 10 }}
          args: [uninstall, --daemonset=gpuslice-plugin, --force={{ .Values.uninstall.force }}]
          env: {{- include "gpuslice.commonEnv" . | trim | nindent 12 }}
          {{- include "gpuslice.unprivileged" . | nindent 10 }}
