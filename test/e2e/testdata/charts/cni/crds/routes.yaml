apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: routes.cni.example.com}
spec:
  group: cni.example.com
  scope: Cluster
  names: {kind: Route, plural: routes}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
