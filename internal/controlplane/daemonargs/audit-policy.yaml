# knarr rewrites this file at each start. Name your own with --audit-policy-file.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  # Heartbeats and probes would drown the rest.
  - level: None
    verbs: [get, update]
    resources: [{group: coordination.k8s.io, resources: [leases]}]
  - level: None
    nonResourceURLs: [/healthz*, /livez*, /readyz*, /version]
  - level: None
    users: [system:apiserver]
    verbs: [get, list, watch]
  # No bodies, since they may hold secrets.
  - level: Metadata
