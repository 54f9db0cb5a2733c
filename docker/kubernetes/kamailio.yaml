# One on each labelled node. Give the carrier all their addresses, and allow them in gateway.toml.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kamailio
spec:
  selector:
    matchLabels: {app: trunkline-kamailio}
  template:
    metadata:
      labels: {app: trunkline-kamailio}
    spec:
      hostNetwork: true  # it must see the carriers' own addresses
      dnsPolicy: ClusterFirstWithHostNet
      nodeSelector: {trunkline/kamailio: "true"}
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: kamailio
          image: trunkline-kamailio
          args: ["-ludp:$(POD_IP):5060", "-ltcp:$(POD_IP):5060"]
          ports:
            - {name: sip, containerPort: 5060, protocol: UDP}
            - {name: sip-tcp, containerPort: 5060}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          livenessProbe:
            tcpSocket: {port: sip-tcp}
          readinessProbe:
            tcpSocket: {port: sip-tcp}
          resources:
            requests: {cpu: 500m, memory: 384Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: lists, mountPath: /etc/kamailio/gateways.list, subPath: gateways.list}
            - {name: lists, mountPath: /etc/kamailio/carriers.list, subPath: carriers.list}
            - {name: run, mountPath: /var/lib/trunkline}
      volumes:
        - {name: lists, configMap: {name: kamailio}}
        - {name: run, emptyDir: {}}
