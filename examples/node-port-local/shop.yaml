# Two web servers, each with a port of its own on its node. docs/node-port-local.md explains it.
apiVersion: v1
kind: Namespace
metadata:
  name: storefront
---
apiVersion: v1
kind: Service
metadata:
  name: shop
  namespace: storefront
  annotations:
    knarr.io/node-port-local: "true"
spec:
  selector: {app: shop}
  ports:
    - {port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  namespace: storefront
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      # As process 1, httpd ignores SIGTERM, so a longer wait would gain nothing.
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: docker.io/library/busybox:1.37
          command: [sh, -c, "mkdir -p /site && hostname >/site/index.html && exec httpd -f -p 8080 -h /site"]
          ports:
            - {name: http, containerPort: 8080}
