apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 2
  strategy:  # a second gateway would not fit on a node
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  minReadySeconds: 10  # Kamailio has put one back in service before the next is drained
  selector:
    matchLabels: {app: trunkline-gateway}
  template:
    metadata:
      labels: {app: trunkline-gateway}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      hostNetwork: true  # for RTP. The ports below then keep gateways on separate nodes.
      dnsPolicy: ClusterFirstWithHostNet
      nodeSelector: {trunkline/gateway: "true"}  # the nodes in gateways.list
      terminationGracePeriodSeconds: 630  # fleet.drain_s, and time to hang up
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: trunkline-gateway
          ports:
            - {name: http, containerPort: 8080}
            - {name: sip, containerPort: 5062, protocol: UDP}
          envFrom: [{configMapRef: {name: stores}}]
          env:
            - name: PGPASSWORD
              valueFrom: {secretKeyRef: {name: trunkline, key: POSTGRES_PASSWORD}}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: trunkline, key: S3_SECRET_KEY}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: trunkline, key: REDIS_PASSWORD}}
            - name: WORKER_TOKEN
              valueFrom: {secretKeyRef: {name: trunkline, key: WORKER_TOKEN}}
            - name: TRUNKLINE_REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@redis:6379
            - name: API_TOKEN
              valueFrom: {secretKeyRef: {name: trunkline, key: API_TOKEN}}
            - name: TRUNKLINE_HTTP_ADVERTISE
              value: $(POD_IP):8080
            - name: TRUNKLINE_SIP_LISTEN
              value: $(POD_IP):5062
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # Not /readyz, which fails while the workers are full, when the API must still answer.
          # Kamailio's own probes steer calls, and a pod that is told to stop leaves its Service.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:  # no CPU limit: throttling would stop the 20 ms clock
            requests: {cpu: "2", memory: 1Gi, ephemeral-storage: 10Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/trunkline}
            - {name: config, mountPath: /etc/trunkline, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, emptyDir: {}}  # live calls' recordings, and the spool
        - {name: config, configMap: {name: gateway}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: trunkline-gateway}
  ports: [{name: http, port: 8080, targetPort: http}]
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: {app: trunkline-gateway}
  ports: [{name: http, port: 8080, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: trunkline-gateway}
