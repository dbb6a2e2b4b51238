# A web server with an address of its own on the node's LAN. docs/secondary-networks.md explains it.
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: lan
spec:
  # With no master, this is the LAN of the node's default route.
  config: '{"type": "macvlan", "ipam": {"type": "dhcp"}}'
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hub
spec:
  # With a fixed address or mac, the old pod has to end before the new one can start.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: hub}
  template:
    metadata:
      labels: {app: hub}
      annotations:
        k8s.v1.cni.cncf.io/networks: lan
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: docker.io/library/busybox:1.37
          command: [sh, -c, 'mkdir -p /tmp/www && echo "Hello, LAN" >/tmp/www/index.html && exec httpd -f -p 8080 -h /tmp/www']
