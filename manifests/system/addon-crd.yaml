apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: addons.k3s.cattle.io
spec:
  group: k3s.cattle.io
  names: {kind: Addon, listKind: AddonList, plural: addons, singular: addon}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Applied, type: string, jsonPath: '.status.conditions[?(@.type=="Applied")].status'}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Source, type: string, jsonPath: .spec.source}
        - {name: Checksum, type: string, jsonPath: .spec.checksum, priority: 1}
        - {name: Configs, type: string, jsonPath: .status.adaptation.configs, priority: 1}
        - {name: Message, type: string, jsonPath: .status.message}
      schema:
        openAPIV3Schema:
          description: Addon reports on one file of a server's manifests directory.
          type: object
          properties:
            spec:
              type: object
              properties:
                source: {type: string, description: The file's path.}
                checksum: {type: string, description: The SHA-256 of the last content that was applied whole.}
            status:
              type: object
              properties:
                state: {type: string, description: The conditions in one word.}
                message: {type: string, description: What needs attention or is waited for.}
                conditions:
                  description: Applied, Ready, Drifted and Orphaned.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
                error:
                  description: The first fault in the file.
                  type: object
                  properties:
                    file: {type: string}
                    document: {type: integer}
                    line: {type: integer}
                    message: {type: string}
                objects:
                  description: >-
                    A list of the objects that this Addon owns, each with its apiVersion, kind, namespace and name.
                    An entry has removed if the file no longer declares it, and ranOnce if it is a Job that deletes itself.
                  # Checking thousands of entries against a schema doubles the cost of each write.
                  x-kubernetes-preserve-unknown-fields: true
                servers:
                  description: The servers that hold the file, and the checksum of what each holds.
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      checksum: {type: string}
                      version: {type: string, description: The version that packaged the file. The newest wins.}
                adaptation:
                  description: What, besides the file, decides the objects.
                  type: object
                  properties:
                    configs: {type: string, description: "The AddonConfigs that cover the file, weakest first."}
                    serviceAccount: {type: string, description: The ServiceAccount that makes the changes.}
                    checksum: {type: string, description: Identifies the last adapted content that was applied whole.}
                    inputs:
                      description: The objects that were read, in the versions that this status is about.
                      type: array
                      items:
                        type: object
                        properties:
                          apiVersion: {type: string}
                          kind: {type: string}
                          namespace: {type: string}
                          name: {type: string}
                          resourceVersion: {type: string}
