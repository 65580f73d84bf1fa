{{- $ours := toJson .Values.schedulerNames }}{{ $first := first .Values.schedulerNames }}
{{- with include "gpuslice.mutationVersion" . }}
# Sends a GPU pod that names no scheduler to gpuslice.
apiVersion: admissionregistration.k8s.io/{{ . }}
kind: MutatingAdmissionPolicy
metadata: {name: gpuslice-routing}
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector: {{ toJson $.Values.namespaceSelector }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: for-gpuslice
      expression: object.spec.schedulerName in ['default-scheduler'] + {{ $ours }}
    - name: not-a-static-pod
      expression: "!object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue()"
    - name: asks-for-a-gpu
      expression: >-
        {{- include "gpuslice.asks" $ | nindent 8 }}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.schedulerName != 'default-scheduler' ? [] :
          [JSONPatch{op: 'add', path: '/spec/schedulerName', value: '{{ $first }}'}]
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.spec.tolerations) ? [] : [JSONPatch{op: 'add', path: '/spec/tolerations', value: []}]) +
          ['nvidia.com/gpu'{{ if $.Values.taint }}, 'gpuslice.io/gpu'{{ end }}]
            .filter(key, !object.spec.?tolerations.orValue([]).exists(t, t.?key.orValue('') == key && t.?operator.orValue('') == 'Exists'))
            .map(key, JSONPatch{op: 'add', path: '/spec/tolerations/-', value: {'key': key, 'operator': 'Exists', 'effect': 'NoSchedule'}})
    # A nodeName would skip the scheduler, so it becomes a requirement in each term of the node affinity.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.?nodeName.orValue('') == '' ? [] :
          (has(object.spec.affinity) ? [] : [JSONPatch{op: 'add', path: '/spec/affinity', value: {}}]) +
          (object.spec.?affinity.?nodeAffinity.hasValue() ? [] : [JSONPatch{op: 'add', path: '/spec/affinity/nodeAffinity', value: {}}]) +
          (object.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.hasValue() ? [] :
            [JSONPatch{op: 'add', path: '/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution', value: {'nodeSelectorTerms': [{}]}}])
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.?nodeName.orValue('') == '' ? [] :
          object.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms.transformList(i, term, JSONPatch{
            op: 'add',
            path: '/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/' + string(i) +
              (has(term.matchFields) ? '/matchFields/-' : '/matchFields'),
            value: has(term.matchFields) ? dyn({'key': dyn('metadata.name'), 'operator': dyn('In'), 'values': dyn([object.spec.nodeName])}) :
              dyn([{'key': dyn('metadata.name'), 'operator': dyn('In'), 'values': dyn([object.spec.nodeName])}])
          }) + [JSONPatch{op: 'remove', path: '/spec/nodeName'}]
---
apiVersion: admissionregistration.k8s.io/{{ . }}
kind: MutatingAdmissionPolicyBinding
metadata: {name: gpuslice-routing}
spec:
  policyName: gpuslice-routing
---
{{- end }}
# Refuses a GPU pod that gpuslice wouldn't see, and that would start without its GPU.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: gpuslice-routing}
spec:
  matchConstraints:
    namespaceSelector: {{ toJson .Values.namespaceSelector }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: asks-for-a-gpu
      expression: >-
        {{- include "gpuslice.asks" . | nindent 8 }}
  validations:
    - expression: object.spec.?nodeName.orValue('') == ''
      message: >-
        a GPU pod with a nodeName skips the scheduler and gets no GPU:
        remove nodeName, and choose the node with a nodeSelector or node affinity
    - expression: object.spec.schedulerName != 'default-scheduler'
      message: 'this pod asks for a GPU: add "schedulerName: {{ $first }}" to its spec'
    - expression: object.spec.schedulerName in {{ $ours }}
      messageExpression: >-
        'this pod asks for a GPU from ' + object.spec.schedulerName + ', which gpuslice does not answer to: write "schedulerName: {{ $first }}",
        or have the admin add that name to the chart value schedulerNames, or leave this namespace out of namespaceSelector'
---
{{ include "gpuslice.policyBinding" (list "gpuslice-routing" "Deny") }}
{{- if .Values.namespaceSelector }}
---
# In the other namespaces, limits are another tool's to serve. Annotations with our names are nobody's.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: gpuslice-unrouted}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  validations:
    - expression: >-
        object.spec.schedulerName in {{ $ours }} ||
        !object.metadata.?annotations.orValue({}).exists(k, k in {{ include "gpuslice.names" . }})
      message: 'only gpuslice reads a GPU request in annotations, and this pod will get no GPU from it: add "schedulerName: {{ $first }}" to its spec'
---
{{ include "gpuslice.policyBinding" (list "gpuslice-unrouted" "Warn") }}
{{- end }}
