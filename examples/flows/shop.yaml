# A web server that admits one of its two clients. docs/flows.md shows their connections.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: shop, namespace: shop}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: only-customers, namespace: shop}
spec:
  podSelector:
    matchLabels: {app: web}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: customer}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: 8080}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  labels: {app: web}
spec:
  terminationGracePeriodSeconds: 1
  serviceAccountName: shop
  containers:
    - name: web
      image: docker.io/library/busybox:1.37
      command: [sh, -c, 'mkdir -p /site && head -c 100000 /dev/zero >/site/index.html && exec httpd -f -p 8080 -h /site']
---
apiVersion: v1
kind: Pod
metadata:
  name: customer
  namespace: shop
  labels: {app: customer}
spec:
  terminationGracePeriodSeconds: 1
  serviceAccountName: shop
  containers:
    - name: client
      image: docker.io/library/busybox:1.37
      command: [sh, -c, 'while true; do timeout 2 wget -qO /dev/null http://$WEB_SERVICE_HOST; sleep 3; done']
---
apiVersion: v1
kind: Pod
metadata:
  name: stranger
  namespace: shop
spec:
  terminationGracePeriodSeconds: 1
  serviceAccountName: shop
  containers:
    - name: client
      image: docker.io/library/busybox:1.37
      command: [sh, -c, 'while true; do timeout 2 wget -qO /dev/null http://$WEB_SERVICE_HOST; sleep 3; done']
