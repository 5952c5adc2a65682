# A search cluster on AWS. From the checkout's root, with `pip install ".[cluster]"`:
#
#   aws cloudformation deploy --region us-west-2 --stack-name segfront \
#     --template-file cluster/aws-stack.yaml --capabilities CAPABILITY_NAMED_IAM \
#     --parameter-overrides SshFrom=YOUR.PUBLIC.IP.ADDRESS/32
#   ray up cluster.yaml
#
# Nothing here needs filling in. docs/clusters.md has the rest.

cluster_name: segfront # The stack's name, to which the head's rights are tied.
auth_mode: token
max_workers: 4
idle_timeout_minutes: 10 # A new worker takes minutes to install.

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false # Stopped nodes' disks would go on being billed.

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  # Holds the data and the run folder, so it is on demand. It trains nothing.
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      IamInstanceProfile: {Name: segfront-head}
      # The image and the security group. Without the stack `ray up` stops here, before it
      # creates anything: the launch template is not found.
      LaunchTemplate: &from_stack
        LaunchTemplateName: segfront-(deploy-cluster/aws-stack.yaml-first)
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 300, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {} # Read from the instance type.
    node_config:
      InstanceType: g5.2xlarge # One A10G. g5.12xlarge has four.
      InstanceMarketOptions: {MarketType: spot}
      LaunchTemplate: *from_stack
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}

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

initialization_commands:
  # A new instance runs apt itself for a while.
  - >-
    python3 -c "import ensurepip" || { cloud-init status --wait;
    sudo apt-get update && sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv; }
setup_commands: [] # Ray's default would install a nightly build.
head_setup_commands:
  - bash ~/segfront/code/cluster/install.sh head
  - ~/segfront/venv/bin/python ~/segfront/code/cluster/find_bucket.py
worker_setup_commands: [bash ~/segfront/code/cluster/install.sh worker]
head_start_ray_commands:
  - >-
    source ~/segfront/code/cluster/env.sh; ulimit -Sn hard; ~/segfront/venv/bin/ray stop;
    ~/segfront/venv/bin/ray start --head --port=6379 --include-dashboard=false
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - >-
    source ~/segfront/code/cluster/env.sh; ulimit -Sn hard; ~/segfront/venv/bin/ray stop;
    ~/segfront/venv/bin/ray start --address=$RAY_HEAD_IP:6379
