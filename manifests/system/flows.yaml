# Bind this role to those who may run knarr flows. It shows the connections of every namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: knarr:flows-reader
rules:
  - nonResourceURLs: [/v1-knarr/flows, /v1-knarr/flows/*]
    verbs: [get]
