# Imports the calls on a volume that a gateway has left. It is not in kustomization.yaml: see
# docs/guides/deploy.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: import-data-gateway-0
spec:
  template:
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: import
          image: registry.example/trunkline-gateway:0.1.0
          args: [records, import, /var/lib/trunkline/data]
          envFrom: [{configMapRef: {name: stores}}]
          env:
            - name: PGPASSWORD
              valueFrom: {secretKeyRef: {name: trunkline, key: POSTGRES_PASSWORD}}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: trunkline, key: S3_SECRET_KEY}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/trunkline, readOnly: true}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data-gateway-0}}
