# A small head and up to 16 spot workers on GCP, with results on Filestore. See docs/cluster.md.
# Fill in the project, and the Filestore instance's address and share.
cluster_name: rairl
max_workers: 16
idle_timeout_minutes: 5

provider:
  type: gcp
  project_id: PROJECT_ID
  region: us-central1
  availability_zone: us-central1-a
  # `ray down` then ends the machines and their disks.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu
  # Keeps ~/rairl-ray on the head equal to this checkout, so that no sweep runs stale.
  ssh_proxy_command: python3 $(ls cluster/sync_proxy.py sync_proxy.py 2>/dev/null) %r %h %p

head_node_type: head
available_node_types:
  head:
    # The head only directs, so that losing a trial never takes it along.
    resources: {CPU: 0}
    node_config: &machine
      machineType: n2d-standard-2
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 60
            sourceImage: projects/ubuntu-os-cloud/global/images/family/ubuntu-2404-lts-amd64
  worker:
    min_workers: 1
    max_workers: 16
    resources: {CPU: 16}
    node_config:
      <<: *machine
      machineType: c3d-standard-16
      # By default a preempted machine only stops, and Ray forgets it while its disk costs money.
      scheduling:
        provisioningModel: SPOT
        instanceTerminationAction: DELETE
        automaticRestart: false
        onHostMaintenance: TERMINATE

cluster_synced_files: [~/rairl-ray]

setup_commands:
  - cloud-init status --wait; sudo apt-get update && sudo apt-get install -y g++ nfs-common python3-dev python3-venv
  - sudo mkdir -p /mnt/shared && (mountpoint -q /mnt/shared ||
    sudo mount -t nfs -o lookupcache=positive FILESTORE_ADDRESS:/SHARE /mnt/shared)
  - python3 -m venv ~/rairl-venv && ~/rairl-venv/bin/pip install ~/rairl-ray 'ray[default]' google-api-python-client cryptography
  - grep -qs rairl-venv ~/.bashrc || echo '. ~/rairl-venv/bin/activate' >> ~/.bashrc

head_setup_commands:
  - sudo install -d -o ubuntu /mnt/shared/ray_results && ln -sfT /mnt/shared/ray_results ~/ray_results

head_start_ray_commands:
  - ray stop
  # Training is faster with Ray's own jemalloc in its workers.
  - ulimit -n 65536; RAY_LD_PRELOAD_ON_WORKERS=1 ray start --head --port=6379
    --include-dashboard=false --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_LD_PRELOAD_ON_WORKERS=1 ray start --address=$RAY_HEAD_IP:6379
    --disable-usage-stats
