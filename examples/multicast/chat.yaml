# One pod tells a multicast group the time, and another prints what it hears. docs/multicast.md explains it.
apiVersion: v1
kind: Namespace
metadata:
  name: chat
---
apiVersion: v1
kind: Pod
metadata:
  name: listener
  namespace: chat
spec:
  containers:
    - name: listener
      image: docker.io/alpine/socat:1.8.0.0
      command: [socat, -u, "UDP4-RECV:5000,ip-add-membership=239.1.2.3:0.0.0.0", STDOUT]
  terminationGracePeriodSeconds: 1
---
apiVersion: v1
kind: Pod
metadata:
  name: speaker
  namespace: chat
  labels: {role: speaker}
spec:
  containers:
    - name: speaker
      image: docker.io/alpine/socat:1.8.0.0
      command: [sh, -c, "while date; do sleep 1; done | socat -u STDIN UDP4-DATAGRAM:239.1.2.3:5000"]
  terminationGracePeriodSeconds: 1
---
# This is optional. It lets the speaker send to that group and nowhere else.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: speaker
  namespace: chat
spec:
  podSelector:
    matchLabels: {role: speaker}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock: {cidr: 239.1.2.3/32}
      ports:
        - {protocol: UDP, port: 5000}
