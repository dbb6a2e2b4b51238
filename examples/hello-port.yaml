# Publishes the app in hello.yaml on port 8080 of every node, without an Ingress.
apiVersion: v1
kind: Service
metadata:
  name: hello-port
spec:
  type: LoadBalancer
  selector: {app: hello}
  ports:
    - {port: 8080, targetPort: 8080}
