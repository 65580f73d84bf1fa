# Only the scheduler writes a grant, in every namespace. A pod may be created with one: it can't
# name the UID that the pod has yet to get, so it is inert.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: gpuslice-grants}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding, bindings]}
  matchConditions:
    - name: not-the-scheduler
      expression: request.userInfo.username != '{{ include "gpuslice.user" (list . "scheduler") }}'
  variables:
    - name: new
      expression: object.metadata.?annotations.orValue({})
    - name: old
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
  validations:
    - expression: variables.new[?'gpuslice.io/grant'] == variables.old[?'gpuslice.io/grant']
      reason: Forbidden
      message: >-
        only the gpuslice scheduler may change the annotation gpuslice.io/grant:
        leave it as it is, and edit {{ .Values.resourceNames.gpumem }} to resize a slice
    - expression: >-
        oldObject == null ||
        [variables.new, variables.old].all(side, side.all(k,
          !k.startsWith('required-plugins.noderesource.dev') || variables.new[?k] == variables.old[?k])) ||
        !('gpuslice.io/grant' in variables.old || {{ include "gpuslice.asks" . | indent 8 | trim }})
      reason: Forbidden
      message: >-
        only the gpuslice scheduler may change the required-plugins annotations of a GPU pod:
        leave them as they are, or create the pod again with your own list
---
{{ include "gpuslice.policyBinding" (list "gpuslice-grants" "Deny") }}
