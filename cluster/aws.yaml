# A small head and up to 16 spot workers on AWS, with results on EFS. See docs/cluster.md.
# Fill in the file system's id, and a security group that may mount it.
cluster_name: rairl
max_workers: 16
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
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
      InstanceType: m7a.large
      # A machine that powers itself off leaves no disk behind.
      InstanceInitiatedShutdownBehavior: terminate
      ImageId: UBUNTU_24_04_IMAGE_ID
      SecurityGroupIds: [SECURITY_GROUP_ID]
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 60}}]
  worker:
    min_workers: 1
    max_workers: 16
    resources: {}
    node_config:
      <<: *machine
      InstanceType: c7a.4xlarge
      InstanceMarketOptions: {MarketType: spot}

cluster_synced_files: [~/rairl-ray]

setup_commands:
  - cloud-init status --wait; sudo apt-get update && sudo apt-get install -y g++ nfs-common python3-dev python3-venv
  - sudo mkdir -p /mnt/shared && (mountpoint -q /mnt/shared ||
    sudo mount -t nfs4 -o nfsvers=4.1,lookupcache=positive FILE_SYSTEM_ID.efs.us-east-1.amazonaws.com:/ /mnt/shared)
  - python3 -m venv ~/rairl-venv && ~/rairl-venv/bin/pip install ~/rairl-ray 'ray[default]' boto3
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
