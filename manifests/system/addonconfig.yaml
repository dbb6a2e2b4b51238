# The kind has no namespaces, so that no namespace's administrator can write one.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: addonconfigs.knarr.io
  annotations:
    # What a pod with a proxy reaches directly. The server fills this in for knarr addon diff.
    knarr.io/no-proxy: "%{NO_PROXY}%"
spec:
  group: knarr.io
  names: {kind: AddonConfig, listKind: AddonConfigList, plural: addonconfigs, singular: addonconfig}
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Directory, type: string, jsonPath: .spec.directory}
        - {name: Namespace, type: string, jsonPath: .spec.namespace}
        - {name: ServiceAccount, type: string, jsonPath: .spec.serviceAccount.name}
      schema:
        openAPIV3Schema:
          description: >-
            AddonConfig adapts files of the manifests directory to this cluster. It covers the Addon of the same name,
            or the files in spec.directory. The one named default covers every Addon.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: self.metadata.name != 'default' || !has(self.spec.directory)
              message: the AddonConfig default covers every directory, so give this one another name
          properties:
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 200}
            spec:
              type: object
              properties:
                directory:
                  description: A subdirectory of the manifests directory, such as team-a. All files below it are covered.
                  type: string
                  maxLength: 1024
                  x-kubernetes-validations:
                    - rule: self.matches('^[^./ ][^/]*(/[^./][^/]*)*/?$') && !self.endsWith(' ')
                      message: give a path below the manifests directory, such as team-a or teams/a
                variables:
                  description: The values of ${knarr.NAME} in the files. They overrule those of variablesFrom.
                  type: object
                  maxProperties: 1000
                  additionalProperties: {type: string}
                variablesFrom:
                  description: ConfigMaps and Secrets whose keys are variables. A later one overrules an earlier one.
                  type: array
                  maxItems: 16
                  items:
                    type: object
                    required: [kind, namespace, name]
                    properties:
                      kind: {type: string, enum: [ConfigMap, Secret]}
                      namespace: &namespace {type: string, maxLength: 63, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'}
                      name: &name {type: string, maxLength: 253, pattern: '^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$'}
                      optional: {type: boolean, description: Do not wait for the object if it is missing.}
                namespace:
                  description: The namespace to install the objects and charts in.
                  type: string
                  maxLength: 63
                  pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
                nodeSelector:
                  description: Labels to add to the node selector of every pod.
                  type: object
                  maxProperties: 64
                  additionalProperties: {type: string}
                tolerations:
                  description: Tolerations to add to every pod.
                  type: array
                  maxItems: 64
                  items:
                    type: object
                    properties:
                      key: {type: string}
                      operator: {type: string, enum: [Equal, Exists]}
                      value: {type: string}
                      effect: {type: string, enum: [NoSchedule, PreferNoSchedule, NoExecute]}
                      tolerationSeconds: {type: integer, format: int64}
                registryRewrites:
                  description: Replacements for the start of an image's full name. The longest match is used.
                  type: array
                  maxItems: 256
                  items:
                    type: object
                    required: [from, to]
                    properties:
                      from: &image
                        description: A registry, with or without a path, such as docker.io or ghcr.io/acme.
                        type: string
                        maxLength: 255
                        pattern: '^(localhost|[-\w]+(\.[-\w]+)+|[-.\w]+:\d+|\[[0-9a-fA-F:]+\](:\d+)?)(/[-.\w]+)*/?$'
                      to: *image
                proxy:
                  description: The proxy of every container. An empty value cancels that of a weaker AddonConfig.
                  type: object
                  properties:
                    httpProxy: {type: string, maxLength: 2048, description: The value of HTTP_PROXY.}
                    httpsProxy: {type: string, maxLength: 2048, description: The value of HTTPS_PROXY.}
                    noProxy:
                      description: Hosts, domains and CIDRs to reach directly, besides those of the cluster.
                      type: array
                      maxItems: 256
                      items: {type: string, maxLength: 255}
                serviceAccount:
                  description: The ServiceAccount that makes every change, so that its rights limit the files.
                  type: object
                  required: [namespace, name]
                  properties:
                    namespace: *namespace
                    name: *name
                restartOnChange:
                  description: Replace a workload's pods when a ConfigMap or Secret that they use changes.
                  type: boolean
