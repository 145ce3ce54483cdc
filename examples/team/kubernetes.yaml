# One proxy for a team's runners. Create its password first:
#   kubectl create secret generic armproxy --from-literal=password="$(openssl rand -hex 24)"
# Give the runners its CA, again after each renewal:
#   kubectl exec armproxy-0 -- cat /ca/bundle.pem
apiVersion: v1
kind: ConfigMap
metadata:
  name: armproxy
data:
  # Once a change has reached the pod: kubectl exec armproxy-0 -- armproxy reload
  armproxy.toml: |
    protect = ["/subscriptions/*/resourceGroups/prod-*"]
---
apiVersion: v1
kind: Service
metadata:
  name: armproxy
spec:
  selector: {app: armproxy}
  ports:
    - {name: proxy, port: 8080}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: armproxy
spec:
  # Never more, because a write and the polls of its operation must reach the same proxy.
  replicas: 1
  serviceName: armproxy
  selector:
    matchLabels: {app: armproxy}
  template:
    metadata:
      labels: {app: armproxy}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      automountServiceAccountToken: false
      # The Service's own variables would begin with ARMPROXY_, as settings do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 600
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: armproxy
          image: registry.example.com/armproxy:0.1.0
          env:
            - name: ARMPROXY_PASSWORD
              valueFrom:
                secretKeyRef: {name: armproxy, key: password}
            # Your cluster's range of pod addresses. Prometheus needs no password from there.
            - {name: ARMPROXY_ALLOW_FROM, value: 10.244.0.0/16}
            - {name: ARMPROXY_CONFIG, value: /etc/armproxy/armproxy.toml}
            - {name: ARMPROXY_AUDIT_LOG, value: /var/lib/armproxy/armproxy-audit.jsonl}
            - {name: ARMPROXY_AUDIT_LOG_MAX_MB, value: "100"}
            - {name: ARMPROXY_AUDIT_LOG_KEEP, value: "10"}
            - {name: ARMPROXY_FOLLOW, value: "120"}
          ports:
            - {name: proxy, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: proxy}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: proxy}
          livenessProbe:
            httpGet: {path: /healthz, port: proxy}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 200m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/armproxy, readOnly: true}
            - {name: ca, mountPath: /ca}
            - {name: private, mountPath: /var/lib/armproxy}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: armproxy}}
        - {name: ca, emptyDir: {}}
        - {name: tmp, emptyDir: {medium: Memory}}
  volumeClaimTemplates:
    - metadata: {name: private}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
