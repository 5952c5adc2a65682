"""On an AWS head: note the stack's bucket, which env.sh makes every search's --backup."""

import sys
from pathlib import Path

import boto3
import yaml
from botocore.exceptions import ClientError

config = yaml.safe_load((Path.home() / "ray_bootstrap_config.yaml").read_text())
stacks = boto3.client("cloudformation", config["provider"]["region"])
try:
    found = stacks.describe_stack_resource(
        StackName=config["cluster_name"], LogicalResourceId="Results"
    )
except ClientError as error:
    sys.exit(f"The stack has no bucket for results. Deploy cluster/aws-stack.yaml again. {error}")
bucket = found["StackResourceDetail"]["PhysicalResourceId"]
(Path.home() / "segfront" / "backup.txt").write_text(f"s3://{bucket}")
