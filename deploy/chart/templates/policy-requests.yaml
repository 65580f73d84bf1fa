{{- $n := .Values.resourceNames }}{{ $mem := toJson $n.gpumem }}
# Refuses the mistakes that show in a manifest, in workloads' templates too. It lets through
# whatever the scheduler would accept, and the scheduler gives the rest their reasons.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: gpuslice-requests}
spec:
  # It is a courtesy, and must not stand in the way of pods that ask for nothing.
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector: {{ toJson .Values.namespaceSelector }}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
  variables:
    {{- range $name, $object := dict "pod" "object" "oldPod" "oldObject" }}
    - name: {{ $name }}
      expression: >-
        request.kind.kind == 'Pod' ? dyn({{ $object }}) :
        request.kind.kind == 'CronJob' ? dyn({{ $object }}).spec.jobTemplate.spec.template : dyn({{ $object }}).spec.template
    {{- end }}
    - name: annotations
      expression: variables.pod.?metadata.?annotations.orValue({})
    # Only what a request brings or changes is checked, so that an older object can still be edited.
    - name: keys
      expression: >-
        variables.annotations.filter(k, oldObject == null || variables.oldPod.?metadata.?annotations[?k] != variables.annotations[?k])
    - name: limits
      expression: >-
        oldObject != null && (request.kind.kind == 'Pod' || variables.pod.spec == variables.oldPod.spec) ? [] :
        (variables.pod.spec.containers + variables.pod.spec.?initContainers.orValue([])).map(c, c.?resources.?limits.orValue({}))
    - name: memory
      expression: "{{ squote $n.gpumem }} in variables.keys ? variables.annotations[{{ squote $n.gpumem }}].trim() : '1'"
    - name: misspelt
      expression: >-
        ([variables.keys] + variables.limits.map(l, l.map(k, k))).map(keys, keys.filter(k,
          !(k in {{ include "gpuslice.names" . }}) &&
          k.lowerAscii().matches('^nvidia[.](com|io)/(v?gpus?[-_.]?(mem|cor)|(gp|pu|gu|gup|pgu)-?(mem|cores)$|gpu(me|mm|em|mme|emm)$)'))).filter(keys, size(keys) > 0)
    - name: unknown
      expression: >-
        variables.keys.filter(k, k.startsWith('gpuslice.io/') &&
          !(k.substring(12) in ['container', 'node-policy', 'gpu-policy', 'models', 'grant', 'fence']))
    - name: misplaced
      expression: >-
        variables.keys.filter(k, k.matches('^(volcano[.]sh/vgpu-(number|memory|memory-percentage|cores)|koordinator[.]sh/gpu([.]shared|-memory|-memory-ratio|-core)?|nvidia[.]com/gpu[.]shared)$'))
    - name: badPolicies
      expression: >-
        variables.keys.filter(k, k in ['gpuslice.io/node-policy', 'gpuslice.io/gpu-policy'] &&
          !(variables.annotations[k].trim().lowerAscii() in ['compact', 'binpack', 'spread']))
    - name: withUnits
      expression: >-
        variables.limits.filter(l, {{ $mem }} in l && string(l[{{ $mem }}]).matches('(i|[GTPE])$')).map(l, string(l[{{ $mem }}]))
  validations:
    - expression: size(variables.misspelt) == 0
      messageExpression: >-
        variables.misspelt[0][0] + ' is not a name that gpuslice knows: did you mean ' +
        (variables.misspelt[0][0].lowerAscii().contains('cor') ? '{{ $n.gpucores }}' :
         variables.misspelt[0][0].lowerAscii().contains('perc') ? '{{ $n.gpumemPercentage }}' : '{{ $n.gpumem }}') + '?'
    - expression: size(variables.unknown) == 0
      messageExpression: >-
        variables.unknown[0] + ' is not an annotation that gpuslice knows: write gpuslice.io/node-policy, gpuslice.io/gpu-policy, gpuslice.io/models or gpuslice.io/container'
    - expression: size(variables.misplaced) == 0
      messageExpression: "variables.misplaced[0] + ' is not read from annotations: move it to resources.limits'"
    - expression: size(variables.badPolicies) == 0
      messageExpression: "variables.badPolicies[0] + ' is not a policy: write compact, binpack or spread'"
    - expression: "!variables.memory.matches('^[0-9.]{1,20} *[mgt]$')"
      messageExpression: >-
        '{{ $n.gpumem }}="' + variables.memory + '" is ambiguous: write ' + variables.memory.replace(' ', '').upperAscii() + 'i'
    - expression: variables.memory.matches('^([0-9]+([.][0-9]+)?|[.][0-9]+) *(?i:k|[kmgt]ib?|[mgt]b?)?$') && variables.memory.matches('[1-9]')
      message: '{{ $n.gpumem }} is not a positive amount of memory: write one such as 4Gi, or 4096 for MiB'
      messageExpression: >-
        '{{ $n.gpumem }}=' + strings.quote(variables.memory.find('^[ -~]{0,64}')) + ' is not a positive amount of memory: write one such as 4Gi, or 4096 for MiB'
    - expression: size(variables.withUnits) == 0
      message: '{{ $n.gpumem }} takes no unit in limits: write a number of MiB'
      messageExpression: >-
        '{{ $n.gpumem }}="' + variables.withUnits[0] + '" is not valid in limits, which take no unit: write ' + string(
          variables.withUnits[0].endsWith('Ki') ? quantity(variables.withUnits[0]).asInteger() :
          (quantity(variables.withUnits[0]).asInteger() - 1) / (1048576 * {{ int .Values.hamiMemoryFactor }}) + 1)
    {{- range $key, $least := dict $n.gpucores 0 $n.gpumemPercentage 1 }}
    - expression: >-
        (!('{{ $key }}' in variables.keys) || variables.annotations['{{ $key }}'].trim().matches('^[+]?0*(100|[1-9][0-9]|[{{ $least }}-9]) *%?$')) &&
        variables.limits.all(l, string(l[?'{{ $key }}'].orValue('0')).matches('^(100|[0-9]{1,2})$'))
      message: "{{ $key }} is a percentage of one GPU: write a whole number from {{ $least }} to 100"
    {{- end }}
    - expression: >-
        !('gpu-fraction' in variables.keys) || variables.annotations['gpu-fraction'].trim().matches('^0*[.][0-9]*[1-9][0-9]*$')
      message: "gpu-fraction is not valid: write a number above 0 and below 1, such as 0.25"
    - expression: >-
        !('gpuslice.io/container' in variables.keys) ||
        (variables.pod.spec.containers + variables.pod.spec.?initContainers.orValue([])).exists(c, c.name == variables.annotations['gpuslice.io/container'])
      message: "gpuslice.io/container names no container of this pod: write the name of one"
    - expression: >-
        variables.limits.all(l, size([
          l.exists(k, k in {{ include "gpuslice.names" . }} && string(l[k]) != '0') && string(l[?{{ toJson $n.gpu }}].orValue('1')) != '0',
          l.exists(k, k.startsWith('volcano.sh/vgpu-') && string(l[k]) != '0') && string(l[?'volcano.sh/vgpu-number'].orValue('1')) != '0',
          l.exists(k, k.startsWith('koordinator.sh/gpu') && string(l[k]) != '0'),
          string(l[?'nvidia.com/gpu.shared'].orValue('0')) != '0'].filter(spoken, spoken)) < 2)
      message: "a container asks for a GPU in two dialects: keep one tool's names"
---
{{ include "gpuslice.policyBinding" (list "gpuslice-requests" "Deny") }}
