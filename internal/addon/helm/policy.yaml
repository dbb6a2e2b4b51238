# A chart's Job is cluster-admin, so whoever chooses what it reads controls the cluster.
# That is left to those who may make the same change in kube-system, where the Jobs are.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: knarr-helm
spec:
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [secrets, configmaps]}
      - {apiGroups: [helm.cattle.io], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [helmcharts, helmchartconfigs]}
      # The Job uninstalls the release in status.releaseNamespace.
      - {apiGroups: [helm.cattle.io], apiVersions: [v1], operations: [UPDATE], resources: [helmcharts/status]}
  # The lists variables.inputs and variables.releases are put before these.
  variables:
    - name: prefix
      expression: request.resource.resource + '/' + request.namespace + '/'
    # Helm finds a release's records by their labels. The last label vouches for a
    # record's hooks, so it is guarded even before there is a HelmChart.
    - name: guarded
      expression: >-
        request.resource.group == 'helm.cattle.io' ||
        [dyn(object), dyn(oldObject)].exists(o, o != null && (
          variables.prefix + o.metadata.name in variables.inputs ||
          o.metadata.?labels[?'owner'].orValue('') == 'helm' && (
            variables.prefix + o.metadata.?labels[?'name'].orValue('') in variables.releases ||
            'helmcharts.helm.cattle.io/configHash' in o.metadata.labels)))
  validations:
    - expression: >-
        !variables.guarded ||
        (request.operation == 'UPDATE' ? ['update', 'patch'] : [request.operation.lowerAscii()]).exists(verb,
          authorizer.group(request.resource.group).resource(request.resource.resource).namespace('kube-system').check(verb).allowed())
      reason: Forbidden
      message: >-
        the Job of a HelmChart acts on this object as cluster-admin, so changing it takes the right
        to make the same change in kube-system: ask an administrator
