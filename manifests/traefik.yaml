# Set values in a HelmChartConfig named traefik, in kube-system.
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: traefik
  namespace: kube-system
  annotations:
    knarr.io/prune: "true"
spec:
  repo: https://traefik.github.io/charts
  chart: traefik
  version: 41.3.0
  valuesContent: |
    image:
      registry: "%{SYSTEM_DEFAULT_REGISTRY_OR_HUB}%"
      repository: library/traefik
    global:
      checkNewVersion: false
    priorityClassName: system-cluster-critical
    tolerations:
      - {key: CriticalAddonsOnly, operator: Exists}
      - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    service:
      spec:
        ipFamilyPolicy: PreferDualStack
