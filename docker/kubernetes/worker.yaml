apiVersion: apps/v1
kind: StatefulSet  # so that each keeps its downloaded models
metadata:
  name: worker
spec:
  replicas: 2
  serviceName: worker
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: trunkline-worker}
  template:
    metadata:
      labels: {app: trunkline-worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8081"}
    spec:
      terminationGracePeriodSeconds: 630  # fleet.drain_s, and time to stop
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: trunkline-worker
          ports:
            - {name: http, containerPort: 8081}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: trunkline, key: REDIS_PASSWORD}}
            - name: WORKER_TOKEN
              valueFrom: {secretKeyRef: {name: trunkline, key: WORKER_TOKEN}}
            - name: TRUNKLINE_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@redis:6379
            - name: TRUNKLINE_WORKER_ADVERTISE
              value: $(POD_IP):8081
          startupProbe:  # half an hour, to download and load the models
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {nvidia.com/gpu: "1"}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /var/lib/trunkline}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: models}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 30Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: worker
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: trunkline-worker}
  ports: [{name: http, port: 8081, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: trunkline-worker}
