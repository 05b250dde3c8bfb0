apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nexcached
spec:
  serviceName: nexcached
  replicas: 1 # outside fleet mode, a second would be a different cache behind the same name
  selector:
    matchLabels: {app.kubernetes.io/name: nexcached}
  template:
    metadata:
      labels: {app.kubernetes.io/name: nexcached}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch # else each mount opens the dump to the group
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nexcached
          image: nexcached:local
          envFrom:
            - configMapRef: {name: nexcached, optional: true}
          env:
            - {name: NEXCACHED_ADDR, value: ":7070"}
            - {name: NEXCACHED_ADMIN_ADDR, value: ":7071"}
            - name: NEXCACHED_TOKEN
              valueFrom:
                secretKeyRef: {name: nexcached-token, key: token}
          ports:
            - {name: http, containerPort: 7070}
            - {name: nexcached-admin, containerPort: 7071}
          readinessProbe:
            httpGet: {path: /readyz, port: nexcached-admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe: # answered during a restore too, so there is no startup probe
            httpGet: {path: /healthz, port: nexcached-admin}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 1Gi} # the cache sizes itself from this
          volumeMounts:
            - {name: data, mountPath: /data}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi} # two dumps, each larger than the memory
