# Machines that you reach by SSH. Fill in the addresses, the user, the key and the shared folder.
# Each needs Python 3.11 to 3.13, rsync and g++. See docs/cluster.md.
cluster_name: rairl

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS]

auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/id_ed25519
  # Keeps ~/rairl-ray on the head equal to this checkout, so that no sweep runs stale.
  ssh_proxy_command: python3 $(ls cluster/sync_proxy.py sync_proxy.py 2>/dev/null) %r %h %p

cluster_synced_files: [~/rairl-ray]

setup_commands:
  - python3 -m venv ~/rairl-venv && ~/rairl-venv/bin/pip install ~/rairl-ray
  - grep -qs rairl-venv ~/.bashrc || echo '. ~/rairl-venv/bin/activate' >> ~/.bashrc

head_setup_commands:
  # Results must go to a folder that every node mounts at the same path.
  - mkdir -p /mnt/shared/ray_results
  # Results that the head already has are kept, as ~/ray_results.local.
  - test ~/ray_results -ef /mnt/shared/ray_results || test ! -e ~/ray_results ||
    mv -vT --backup=numbered ~/ray_results ~/ray_results.local
  - test -e ~/ray_results || ln -sfT /mnt/shared/ray_results ~/ray_results

head_start_ray_commands:
  - ray stop
  # With the newer autoscaler, no worker of the local provider ever joins.
  - RAY_enable_autoscaler_v2=0 RAY_LD_PRELOAD_ON_WORKERS=1 ray start --head --port=6379
    --include-dashboard=false --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  # Training is faster with Ray's own jemalloc in its workers.
  - RAY_LD_PRELOAD_ON_WORKERS=1 ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
