"""Does against moto what a user, `ray up` and the autoscaler do, and writes down the result.

It runs on a test host, in the checkout: `python aws_rehearsal.py RESULT.json`.
"""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import boto3
import yaml
from botocore.exceptions import ClientError
from ray.autoscaler._private.commands import _bootstrap_config
from ray.autoscaler._private.providers import _get_node_provider

from search.results.folder import load_run
from search.store.backup import Backup

assert os.environ["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:")
written = yaml.safe_load(Path("cluster.yaml").read_text())
name, region = written["cluster_name"], written["provider"]["region"]
ec2, iam, stacks = (boto3.client(kind, region) for kind in ("ec2", "iam", "cloudformation"))


def bootstrap() -> dict:
    return _bootstrap_config(yaml.safe_load(Path("cluster.yaml").read_text()), no_config_cache=True)


def without_stack() -> dict:
    try:
        bootstrap()
    except ClientError as error:
        groups = [group["GroupName"] for group in ec2.describe_security_groups()["SecurityGroups"]]
        keys = ec2.describe_key_pairs()["KeyPairs"]
        return {"error": str(error), "groups": groups, "keys": keys}
    return {}


def deploy_stack() -> None:
    # moto lacks AWS's public parameter for the image.
    image = ec2.register_image(Name="stand-in", RootDeviceName="/dev/sda1")["ImageId"]
    boto3.client("ssm", region).put_parameter(Name="image", Value=image, Type="String")
    template = re.sub(r"/aws/service/\S+", "image", Path("cluster/aws-stack.yaml").read_text())
    stacks.create_stack(
        StackName=name,
        TemplateBody=template,
        Parameters=[{"ParameterKey": "SshFrom", "ParameterValue": "203.0.113.7/32"}],
        Capabilities=["CAPABILITY_NAMED_IAM"],
    )


def launch(config: dict) -> dict:
    """Start the head, then take a worker through its life. Notes the calls made for the worker."""
    provider = _get_node_provider(config["provider"], name)
    calls: list[tuple[str, dict]] = []
    for resource in (provider.ec2, provider.ec2_fail_fast):
        resource.meta.client.meta.events.register(
            "provide-client-params.ec2.*",
            lambda params, model, **_: calls.append((f"ec2:{model.name}", dict(params))),
        )

    def start(node_type: str, kind: str) -> dict:
        tags = {"ray-node-type": kind, "ray-user-node-type": node_type}
        provider.create_node(config["available_node_types"][node_type]["node_config"], tags, 1)
        (node,) = provider.non_terminated_nodes(tags)
        provider.internal_ip(node)
        provider.set_node_tags(node, {"ray-node-status": "up-to-date"})
        return ec2.describe_instances(InstanceIds=[node])["Reservations"][0]["Instances"][0]

    head = start("head", "head")
    calls.clear()
    worker = start("gpu", "worker")
    provider.terminate_node(worker["InstanceId"])
    return {"head": head, "worker": worker, "calls": calls}


def keep_a_run() -> dict:
    """What a head does with the bucket. Notes its calls, by the names of the rights they need."""
    calls: set[str] = set()
    rights = {"ListObjectsV2": "ListBucket", "HeadObject": "GetObject"}

    def note(model, **_) -> None:
        calls.add(f"{model.service_model.service_name}:{rights.get(model.name, model.name)}")

    boto3.setup_default_session()
    boto3.DEFAULT_SESSION.events.register("provide-client-params", note)
    home = Path.home()
    (home / "ray_bootstrap_config.yaml").write_text(yaml.safe_dump(written))
    (home / "segfront").mkdir()
    runpy.run_path("cluster/find_bucket.py")
    show = ["bash", "-c", "source cluster/env.sh; printenv SEGFRONT_BACKUP"]
    address = subprocess.check_output(show, text=True).strip()
    folder = shutil.copytree("tests/runs/format-1/run", home / "runs" / "trees")
    with Backup.of(address, folder).kept_up():
        shutil.rmtree(folder / "checkpoints")
    shutil.rmtree(folder)
    Backup.of(address, folder).restore()
    return {"bucket_calls": sorted(calls), "restored": len(load_run(folder).pareto)}


def rights(head: dict) -> dict:
    profile = head["IamInstanceProfile"]["Arn"].rpartition("/")[2]
    (role,) = iam.get_instance_profile(InstanceProfileName=profile)["InstanceProfile"]["Roles"]
    of_role = {"RoleName": role["RoleName"]}
    policies = [  # moto returns a stack's policy as the text of a Python dictionary.
        yaml.safe_load(str(iam.get_role_policy(PolicyName=policy, **of_role)["PolicyDocument"]))
        for policy in iam.list_role_policies(**of_role)["PolicyNames"]
    ]
    return {
        "statements": [statement for policy in policies for statement in policy["Statement"]],
        "attached": iam.list_attached_role_policies(**of_role)["AttachedPolicies"],
        "roles": len(iam.list_roles()["Roles"]),
    }


result = {"without_stack": without_stack()}
deploy_stack()
result["config"] = bootstrap()
result |= launch(result["config"])
result |= rights(result["head"]) | keep_a_run()
result["groups"] = ec2.describe_security_groups()["SecurityGroups"]
Path(sys.argv[1]).write_text(json.dumps(result, default=str))
