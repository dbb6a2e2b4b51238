# NodeRestriction lets a node choose its own pod subnet, and so draw others' traffic.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: knarr-pod-subnets
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [nodes]}
  matchConditions:
    - {name: by-a-node, expression: '"system:nodes" in request.userInfo.groups'}
  validations:
    - expression: '!has(object.spec.podCIDR) || oldObject != null && has(oldObject.spec.podCIDR)'
      message: a node may not choose its own pod subnet
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: knarr-pod-subnets
spec:
  policyName: knarr-pod-subnets
  validationActions: [Deny]
