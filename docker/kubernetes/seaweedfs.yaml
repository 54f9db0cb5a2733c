apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: seaweedfs
spec:
  replicas: 1
  serviceName: seaweedfs
  selector:
    matchLabels: {app: trunkline-seaweedfs}
  template:
    metadata:
      labels: {app: trunkline-seaweedfs}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: seaweedfs
          image: chrislusf/seaweedfs:4.18
          command: [sh, /etc/trunkline/seaweedfs.sh]
          workingDir: /data
          ports:
            - {name: seaweedfs, containerPort: 8333}
          env:
            - name: AWS_ACCESS_KEY_ID
              value: trunkline
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: trunkline, key: S3_SECRET_KEY}}
          readinessProbe:
            httpGet: {path: /healthz, port: seaweedfs}
            periodSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: script, mountPath: /etc/trunkline, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: script, configMap: {name: seaweedfs}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 100Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: seaweedfs
spec:
  selector: {app: trunkline-seaweedfs}
  ports: [{name: seaweedfs, port: 8333, targetPort: seaweedfs}]
