apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      annotations:
        # Otherwise the emptyDir keeps the cluster autoscaler from removing the pod's node.
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: nexcached
    spec:
      initContainers:
        - name: nexcached
          image: nexcached:local
          # A native sidecar: started before the app, stopped after it.
          restartPolicy: Always
          envFrom:
            - configMapRef: {name: nexcached, optional: true}
            - secretRef: {name: nexcached, optional: true}
          env:
            - {name: NEXCACHED_ADDR, value: "127.0.0.1:7070"}
            # The kubelet probes the pod's address, not loopback. This listener serves no data.
            - {name: NEXCACHED_ADMIN_ADDR, value: ":7071"}
            # A sidecar may get as little as 2 s to stop, and the dump needs most of that.
            - {name: NEXCACHED_DRAIN_TIMEOUT, value: 250ms}
          ports:
            - {name: nexcached-admin, containerPort: 7071}
          # Holds the app back until the dump is restored. It is a command, because Istio before 1.27 would
          # send an HTTP probe through its proxy, which starts only once this probe has passed.
          startupProbe:
            exec: {command: [/usr/bin/nexcached, healthcheck]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: nexcached-admin}
            timeoutSeconds: 5
          # The cache sizes itself from the memory limit. The storage is for two dumps, and is four and ten times the memory.
          # If no other container limits its storage, this limit binds the whole pod; see docs/kubernetes.md.
          resources:
            requests: {cpu: 50m, memory: 128Mi, ephemeral-storage: 512Mi}
            limits: {memory: 128Mi, ephemeral-storage: 1280Mi}
          volumeMounts:
            - {name: nexcached, mountPath: /data}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: nexcached
          # On disk: one in memory would count against the limit.
          emptyDir: {}
