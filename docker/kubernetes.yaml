# For the Dask Kubernetes operator. Push the images to your registry, and name them here.
# Whoever reaches the scheduler's port can run code, and by default every pod can reach it.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: gimv
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      containers:
        - name: scheduler
          image: registry.example.com/gimv:cpu
          args: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --dashboard-address, "0.0.0.0:8787"]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {path: /health, port: http-dashboard}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext: &unprivileged
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: gimv, dask.org/component: scheduler}
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  # Pods share no memory, so each holds a copy or a shard: use few, each as large as a node allows.
  worker:
    replicas: 1
    spec:
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: registry.example.com/gimv:cpu
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --memory-limit, "0", --dashboard-address, "0.0.0.0:8788"]
          env:
            - {name: DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED, value: "False"}
          ports:
            - {name: http-dashboard, containerPort: 8788, protocol: TCP}
          readinessProbe:
            httpGet: {path: /health, port: http-dashboard}
          resources:
            limits: {cpu: "8", memory: 32Gi}
          securityContext: *unprivileged
          volumeMounts:
            - {name: shared-memory, mountPath: /dev/shm}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - {name: shared-memory, emptyDir: {medium: Memory}}
        - {name: scratch, emptyDir: {}}
---
# Raise replicas for GPU workers.
apiVersion: kubernetes.dask.org/v1
kind: DaskWorkerGroup
metadata:
  name: gimv-gpu
spec:
  cluster: gimv
  worker:
    replicas: 0
    spec:
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: registry.example.com/gimv:cuda
          args: [dask, cuda, worker, --name, $(DASK_WORKER_NAME), --memory-limit, "0", --dashboard-address, "0.0.0.0:8788"]
          env:
            - {name: DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED, value: "False"}
          ports:
            - {name: http-dashboard, containerPort: 8788, protocol: TCP}
          readinessProbe:
            httpGet: {path: /health, port: http-dashboard}
          resources:
            limits: {cpu: "4", memory: 32Gi, nvidia.com/gpu: "1"}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: shared-memory, mountPath: /dev/shm}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - {name: shared-memory, emptyDir: {medium: Memory}}
        - {name: scratch, emptyDir: {}}
