# The same file at every site. site.yaml beside it says what differs.
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop
data:
  index.html: Welcome to the shop in ${knarr.SITE}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  annotations:
    knarr.io/restart-on-change: "true"
spec:
  replicas: ${knarr.REPLICAS:-1}
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: busybox:1.37
          # The page is copied once, so a new one takes a restart. ${TMPDIR} is the shell's own.
          command: [sh, -c, 'cp -L /page/index.html ${TMPDIR:-/tmp} && exec httpd -f -p 8080 -h ${TMPDIR:-/tmp}']
          volumeMounts:
            - {name: page, mountPath: /page}
      volumes:
        - name: page
          configMap: {name: shop}
