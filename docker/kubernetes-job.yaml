# Ranks a graph in four shards, on the cluster of kubernetes.yaml. Scale that to four workers first.
apiVersion: batch/v1
kind: Job
metadata:
  name: gimv-pagerank
spec:
  backoffLimit: 4 # it is refused until four workers have joined
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: client
          image: registry.example.com/gimv:cpu
          args: [gimv, pagerank, "rmat:26", --shards, "4", --scheduler, "tcp://gimv-scheduler:8786"]
          resources:
            limits: {cpu: "1", memory: 4Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
