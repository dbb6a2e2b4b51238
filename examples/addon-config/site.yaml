# Adapts the Addon shop, which is shop.yaml, to one site.
apiVersion: knarr.io/v1
kind: AddonConfig
metadata:
  name: shop
spec:
  variables:
    SITE: Oslo
  namespace: shop
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - {key: edge, operator: Exists}
  registryRewrites:
    - {from: docker.io, to: registry.example}
