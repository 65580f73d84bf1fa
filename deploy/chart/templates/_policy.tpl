{{/* The version at which to make the MutatingAdmissionPolicy, or nothing. */}}
{{- define "gpuslice.mutationVersion" -}}
{{- $mutate := toString .Values.admission.mutate }}{{ $served := "" }}
{{- range list "v1beta1" "v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}{{ $served = . }}{{ end }}
{{- end }}
{{- if eq $mutate "true" }}{{ $served | default "v1" }}{{ else if eq $mutate "auto" }}{{ $served }}{{ end }}
{{- end }}

{{/* The names of our own grammar, as a CEL list. */}}
{{- define "gpuslice.names" -}}
{{ with .Values.resourceNames }}{{ list .gpu .gpumem .gpumemPercentage .gpucores | toJson }}{{ end }}
{{- end }}

{{/* CEL that is true if "object", a pod, asks for a GPU. It follows Parser.Asks. */}}
{{- define "gpuslice.asks" -}}
{{- $gpu := toJson .Values.resourceNames.gpu -}}
(object.metadata.?annotations.orValue({}).exists(k,
    k in ['gpu-fraction', 'gpu-memory', 'gpu-fraction-num-devices'] ||
    k in {{ include "gpuslice.names" . }} && !(k == {{ $gpu }} && object.metadata.annotations[k].trim() == '0')) ||
  (dyn(object).spec.containers + dyn(object).spec.?initContainers.orValue([])).exists(c,
    has(c.resources) && has(c.resources.limits) && c.resources.limits.exists(k, string(c.resources.limits[k]) != '0' && (
      k in {{ include "gpuslice.names" . }} && string(c.resources.limits[?{{ $gpu }}].orValue('1')) != '0' ||
      k.startsWith('volcano.sh/vgpu-') && string(c.resources.limits[?'volcano.sh/vgpu-number'].orValue('1')) != '0' ||
      k.matches('^koordinator[.]sh/gpu') || k == 'nvidia.com/gpu.shared'))))
{{- end }}

{{/* Takes a policy's name and its action. */}}
{{- define "gpuslice.policyBinding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: {{ index . 0 }}}
spec:
  policyName: {{ index . 0 }}
  validationActions: [{{ index . 1 }}]
{{- end }}
