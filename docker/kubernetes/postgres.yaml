apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  replicas: 1
  serviceName: postgres
  selector:
    matchLabels: {app: trunkline-postgres}
  template:
    metadata:
      labels: {app: trunkline-postgres}
    spec:
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:18
          ports:
            - {name: postgres, containerPort: 5432}
          env:
            - name: POSTGRES_USER  # and its database
              value: trunkline
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: trunkline, key: POSTGRES_PASSWORD}}
          readinessProbe:
            exec: {command: [pg_isready, --host, 127.0.0.1, --username, trunkline]}
            periodSeconds: 2
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql}
            - {name: run, mountPath: /var/run/postgresql}
            - {name: shm, mountPath: /dev/shm}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: run, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: postgres
spec:
  selector: {app: trunkline-postgres}
  ports: [{name: postgres, port: 5432, targetPort: postgres}]
