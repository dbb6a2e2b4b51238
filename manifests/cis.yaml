# For --profile cis. In these namespaces, pods hear only from their own, and get no token unasked.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: default-network-policy, namespace: default}
spec:
  podSelector: {}
  ingress: [{from: [{podSelector: {}}]}]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: default
  namespace: default
automountServiceAccountToken: false
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: default-network-policy, namespace: kube-public}
spec:
  podSelector: {}
  ingress: [{from: [{podSelector: {}}]}]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: default
  namespace: kube-public
automountServiceAccountToken: false
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: default-network-policy, namespace: kube-system}
spec:
  podSelector: {}
  ingress: [{from: [{podSelector: {}}]}]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: default
  namespace: kube-system
automountServiceAccountToken: false
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: default-network-dns-policy, namespace: kube-system}
spec:
  podSelector: {matchLabels: {k8s-app: kube-dns}}
  ingress: [{ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: default-network-metrics-server-policy, namespace: kube-system}
spec:
  podSelector: {matchLabels: {k8s-app: metrics-server}}
  ingress: [{ports: [{port: https}]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: default-network-traefik-policy, namespace: kube-system}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: traefik}}
  ingress: [{ports: [{port: web}, {port: websecure}]}]
