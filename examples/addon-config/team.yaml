# Limits the files in the subdirectory team-a to editing the namespace team-a.
# Keep this file outside that subdirectory.
apiVersion: knarr.io/v1
kind: AddonConfig
metadata:
  name: team-a
spec:
  directory: team-a
  namespace: team-a
  serviceAccount: {namespace: team-a, name: deployer}
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  labels:
    # Without this, a privileged pod could take over its node.
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: deployer
  namespace: team-a
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: deployer
  namespace: team-a
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects:
  - {kind: ServiceAccount, name: deployer, namespace: team-a}
