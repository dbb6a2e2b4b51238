# knarr rewrites this file at each start. Name your own with --pod-security-admission-config-file.
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: restricted, audit: restricted, warn: restricted}
      exemptions:
        namespaces: [kube-system, compliance-operator-system, tigera-operator]
