# The kind of the Network Plumbing Working Group's standard. Its versions and fields are those that
# Multus installs, so a cluster that has the kind already keeps its definitions.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: network-attachment-definitions.k8s.cni.cncf.io
spec:
  group: k8s.cni.cncf.io
  names:
    kind: NetworkAttachmentDefinition
    plural: network-attachment-definitions
    singular: network-attachment-definition
    shortNames: [nad, net-attach-def]
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: NetworkAttachmentDefinition is a network that pods join with the annotation k8s.v1.cni.cncf.io/networks.
          type: object
          properties:
            spec:
              type: object
              properties:
                config: {type: string, description: "The CNI configuration of a macvlan or a bridge, in JSON."}
---
# A node reads a definition when one of its pods starts. It writes that pod's status as its kubelet.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: knarr:secondary-networks
rules:
  - apiGroups: [k8s.cni.cncf.io]
    resources: [network-attachment-definitions]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: knarr:secondary-networks
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "knarr:secondary-networks"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "knarr:node-controllers"}
