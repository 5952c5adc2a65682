# A search cluster on your own Linux machines. Replace the three {FILL_IN: ...}, braces included,
# then from the checkout's root: ray up cluster-ssh.yaml
#
# Every machine needs sshd, rsync and the same python3, with venv. docs/clusters.md has the rest.

cluster_name: segfront-ssh
auth_mode: token

provider:
  type: local
  head_ip: {FILL_IN: "the machine that holds the data, such as 10.0.0.5"}
  worker_ips: {FILL_IN: "the other machines, such as [10.0.0.6, 10.0.0.7]"}

auth:
  ssh_user: {FILL_IN: "your user name on all of them"}
  # Ray copies this key to the head, so make one for the purpose, with no passphrase.
  ssh_private_key: ~/.ssh/segfront

# One by one: Ray reads every file under a mount to hash it, the excluded ones too.
file_mounts:
  ~/segfront/code/pyproject.toml: pyproject.toml
  ~/segfront/code/README.md: README.md
  ~/segfront/code/cluster: cluster
  ~/segfront/code/search: search
  ~/segfront/code/spaces: spaces
  ~/segfront/code/trainables: trainables
rsync_exclude: [__pycache__]
cluster_synced_files: [~/segfront/versions.txt]

head_setup_commands: [bash ~/segfront/code/cluster/install.sh head]
worker_setup_commands: [bash ~/segfront/code/cluster/install.sh worker]
head_start_ray_commands:
  # Ray 2.61's default autoscaler, v2, never starts the workers of a list of machines.
  - >-
    export RAY_enable_autoscaler_v2=0;
    source ~/segfront/code/cluster/env.sh; ulimit -Sn hard; ~/segfront/venv/bin/ray stop;
    ~/segfront/venv/bin/ray start --head --port=6379 --include-dashboard=false
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - >-
    source ~/segfront/code/cluster/env.sh; ulimit -Sn hard; ~/segfront/venv/bin/ray stop;
    ~/segfront/venv/bin/ray start --address=$RAY_HEAD_IP:6379
