# A node's plugin may change only its own Node, its own Lease, and the pods on its node. The API
# server puts the node's name in the token of a pod's service account.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: gpuslice-plugin}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: [nodes, nodes/status, pods, pods/status, pods/eviction]}
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: ["*"], resources: [leases]}
  matchConditions:
    - name: the-plugin
      expression: request.userInfo.username == '{{ include "gpuslice.user" (list . "plugin") }}'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: kind
      expression: request.kind.kind
  validations:
    - expression: variables.node != ''
      reason: Forbidden
      message: this token names no node, as that of the plugin's pod does
    - expression: >-
        variables.kind == 'Node' ? request.name == variables.node :
        variables.kind == 'Lease' ? request.name == 'gpuslice-node-' + variables.node :
        variables.kind == 'Pod' && oldObject != null && dyn(oldObject).spec.?nodeName.orValue('') == variables.node
      reason: Forbidden
      messageExpression: "'the plugin of node ' + variables.node + ' may change only its own Node, its own Lease and the pods on its node'"
    - expression: >-
        !(variables.kind in ['Node', 'Pod']) || object == null || oldObject == null ||
        object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({}) &&
        dyn(object).spec.?taints.orValue([]).filter(t, t.key != 'gpuslice.io/gpu') == dyn(oldObject).spec.?taints.orValue([]).filter(t, t.key != 'gpuslice.io/gpu')
      reason: Forbidden
      message: the plugin may not change labels, or any taint but gpuslice.io/gpu
---
{{ include "gpuslice.policyBinding" (list "gpuslice-plugin" "Deny") }}
