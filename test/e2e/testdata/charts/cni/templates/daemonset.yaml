apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cni}
spec:
  selector:
    matchLabels: {app: cni}
  template:
    metadata:
      labels: {app: cni}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 1
      volumes: [{name: conf, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}]
      containers:
        - name: install
          image: {{ .Values.image }}
          command: [sh, -c, 'echo "$CONFIG" > /conf/.new && mv /conf/.new /conf/10-test.conflist && exec sleep 86400']
          volumeMounts: [{name: conf, mountPath: /conf}]
          env:
            - name: CONFIG
              value: |
                {"cniVersion": "1.0.0", "name": "test", "plugins": [{
                  "type": "bridge", "bridge": "test0", "isDefaultGateway": true, "hairpinMode": true,
                  "ipam": {"type": "host-local", "ranges": [[{"subnet": {{ .Values.subnet | quote }}}]]}}]}
