{{/* Names are fixed: a cluster has one gpuslice, since it has one set of grants. */}}

{{- define "gpuslice.selector" -}}
app.kubernetes.io/name: gpuslice
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Takes the root and a component. Cluster-wide objects ignore the namespace. */}}
{{- define "gpuslice.metadata" -}}
{{- $root := index . 0 -}}
name: gpuslice-{{ index . 1 }}
namespace: {{ $root.Release.Namespace }}
labels:
  {{- include "gpuslice.selector" (index . 1) | nindent 2 }}
{{- end }}

{{- define "gpuslice.user" -}}
system:serviceaccount:{{ (index . 0).Release.Namespace }}:gpuslice-{{ index . 1 }}
{{- end }}

{{- define "gpuslice.image" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Takes a map from the end of a GPUSLICE_ variable's name to its value. */}}
{{- define "gpuslice.env" -}}
{{- range $name, $value := . }}
- {name: GPUSLICE_{{ $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
{{- end }}
{{- end }}

{{- define "gpuslice.commonEnv" -}}
{{- $names := .Values.resourceNames -}}
{{- include "gpuslice.env" (dict
  "NAMESPACE" .Release.Namespace "LOG_LEVEL" .Values.logLevel "LISTEN" ":9394" "HAMI_METRICS" .Values.metrics.hami
  "RESOURCE_GPU" $names.gpu "RESOURCE_GPUMEM" $names.gpumem "RESOURCE_GPUMEM_PERCENTAGE" $names.gpumemPercentage
  "RESOURCE_GPUCORES" $names.gpucores "RESOURCE_PRIORITY" $names.priority
  "GPU_MEMORY_FACTOR" .Values.gpuMemoryFactor "HAMI_MEMORY_FACTOR" .Values.hamiMemoryFactor) }}
{{- end }}

{{- define "gpuslice.probes" -}}
ports:
  - {name: metrics, containerPort: 9394}
startupProbe:
  httpGet: {path: /healthz, port: metrics}
  periodSeconds: 1
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: metrics}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 2
{{- end }}

{{- define "gpuslice.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* Where the scheduler and the uninstall job may run: on GPU nodes too, in case there are no others. */}}
{{- define "gpuslice.controlPlacement" -}}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ merge (dict) .Values.scheduler.nodeSelector (dict "kubernetes.io/os" "linux") | toJson }}
tolerations: {{ concat .Values.scheduler.tolerations (list (dict "key" "gpuslice.io/gpu" "operator" "Exists") (dict "key" "nvidia.com/gpu" "operator" "Exists")) | toJson }}
{{- end }}

{{/* A service account with its rules. Takes the root, a component, and YAML with "cluster", "namespace" and "annotations". */}}
{{- define "gpuslice.rbac" -}}
{{- $root := index . 0 }}{{ $component := index . 1 }}{{ $rules := index . 2 | fromYaml }}
{{- $metadata := printf "%s\nannotations: %s" (include "gpuslice.metadata" (list $root $component)) ($rules.annotations | default dict | toJson) -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- $metadata | nindent 2 }}
{{- range $kind, $list := dict "ClusterRole" $rules.cluster "Role" $rules.namespace }}
{{- $own := eq $kind "Role" | ternary (fromYaml $metadata) (omit (fromYaml $metadata) "namespace") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $own | nindent 2 }}
rules: {{- toYaml $list | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $own | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: gpuslice-{{ $component }}}
subjects:
  - {kind: ServiceAccount, name: gpuslice-{{ $component }}, namespace: {{ $root.Release.Namespace }}}
{{- end }}
{{- end }}
