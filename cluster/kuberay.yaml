# One sweep as a KubeRay job, whose cluster ends with it. See docs/cluster.md.
# It needs an image with rairl-ray, 'ray[default]' and g++, a ReadWriteMany claim 'rairl-results',
# and the sweep files:  kubectl create configmap rairl-sweeps --from-file=tune_configs
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rairl-sweep
spec:
  # --ray-num-cpus is the size that the cluster can grow to: maxReplicas times a worker's cpu.
  entrypoint: rairl sweep /sweeps/sweep.yaml --storage-path /mnt/shared/ray_results
    --ray-address auto --ray-num-cpus 128
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    # KubeRay, from 1.6 on, then makes a token and gives it to every pod.
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          containers:
            - name: head
              image: YOUR_IMAGE
              resources:
                requests: &head {cpu: "2", memory: 4Gi}
                limits: *head
              volumeMounts:
                - &results {name: results, mountPath: /mnt/shared}
                - {name: sweeps, mountPath: /sweeps}
          volumes:
            - &claim {name: results, persistentVolumeClaim: {claimName: rairl-results}}
            - {name: sweeps, configMap: {name: rairl-sweeps}}
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 1
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: YOUR_IMAGE
                # Training is faster with Ray's own jemalloc in its workers.
                env: [{name: RAY_LD_PRELOAD_ON_WORKERS, value: "1"}]
                resources:
                  requests: &worker {cpu: "8", memory: 12Gi}
                  limits: *worker
                volumeMounts: [*results]
            volumes: [*claim]
