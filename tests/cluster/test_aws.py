"""cluster.yaml and its stack, through Ray's own validation and bootstrap, against moto."""

import json
import re

import pytest
import yaml

from search.execution.nodes import Nodes, largest_cluster
from tests.cluster.hosts import CHECKOUT, host, wait_until

MOTO = {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:5000",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_MAX_ATTEMPTS": "1",
    "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
}


@pytest.fixture(scope="module")
def machine():
    with host("head") as machine:
        machine.run(
            """
            moto_server --host 127.0.0.1 --port 5000 &>~/moto.log &
            until grep -qs 'Running on' ~/moto.log; do kill -0 $!; sleep 0.2; done
            python tests/cluster/aws_rehearsal.py ~/account.json
            """,
            **MOTO,
        )
        yield machine


@pytest.fixture(scope="module")
def account(machine):
    return json.loads(machine.path("account.json").read_text())


def test_without_the_stack_nothing_is_created(account):
    result = account["without_stack"]
    assert "InvalidLaunchTemplateName" in result["error"]
    assert (result["groups"], result["keys"]) == (["default"], [])


def test_only_the_users_address_reaches_the_nodes_and_only_by_ssh(account):
    (group,) = (group for group in account["groups"] if group["GroupName"] != "default")
    rules = {
        (rule["IpProtocol"], rule.get("FromPort"), rule.get("ToPort"), source)
        for rule in group["IpPermissions"]
        for kind, key in [
            ("IpRanges", "CidrIp"),
            ("Ipv6Ranges", "CidrIpv6"),
            ("PrefixListIds", "PrefixListId"),
            ("UserIdGroupPairs", "GroupId"),
        ]
        for source in (entry[key] for entry in rule.get(kind, []))
    }
    assert rules == {("tcp", 22, 22, "203.0.113.7/32"), ("-1", None, None, group["GroupId"])}
    for node in ("head", "worker"):
        assert [g["GroupId"] for g in account[node]["SecurityGroups"]] == [group["GroupId"]]
    assert account["config"]["auth_mode"] == "token"


@pytest.mark.parametrize(
    ("addresses", "accepted"),
    [("203.0.113.7/32", True), ("10.1.0.0/16", True), ("0.0.0.0/0", False), ("0.0.0.0/1", False)],
)
def test_stack_takes_no_wide_range_for_ssh(addresses, accepted):
    stack = yaml.load((CHECKOUT / "cluster/aws-stack.yaml").read_text(), yaml.BaseLoader)
    parameter = stack["Parameters"]["SshFrom"]
    assert "Default" not in parameter
    assert bool(re.fullmatch(parameter["AllowedPattern"], addresses)) == accepted


def test_head_may_do_what_the_autoscaler_and_the_backup_do_and_no_more(account):
    allowed = {action for statement in account["statements"] for action in statement["Action"]}
    used = {action for action, _ in account["calls"]} | set(account["bucket_calls"])
    assert allowed == used | {"iam:CreateServiceLinkedRole"}
    assert (account["attached"], account["roles"]) == ([], 1)
    assert not account["worker"].get("IamInstanceProfile")


def test_head_may_change_only_its_own_clusters_instances(account):
    name = account["config"]["cluster_name"]
    assert {"Key": "ray-cluster-name", "Value": name} in account["worker"]["Tags"]
    conditions = {
        (action, *statement.get("Condition", {}).get("StringEquals", {}).items())
        for statement in account["statements"]
        for action in statement["Action"]
        if statement["Resource"] == "*" or ":instance/" in str(statement["Resource"])
    }
    assert conditions == {
        ("ec2:DescribeInstances",),
        ("ec2:RunInstances", ("aws:RequestTag/ray-cluster-name", name)),
        ("ec2:CreateTags", ("ec2:CreateAction", "RunInstances")),
        ("ec2:CreateTags", ("aws:ResourceTag/ray-cluster-name", name)),
        ("ec2:TerminateInstances", ("aws:ResourceTag/ray-cluster-name", name)),
        ("iam:CreateServiceLinkedRole", ("iam:AWSServiceName", "spot.amazonaws.com")),
    }


def test_results_outlive_the_head_and_the_stack(account):
    stack = yaml.load((CHECKOUT / "cluster/aws-stack.yaml").read_text(), yaml.BaseLoader)
    bucket = stack["Resources"]["Results"]
    assert bucket["DeletionPolicy"] == bucket["UpdateReplacePolicy"] == "Retain"
    assert account["config"]["head_setup_commands"][-1].endswith("cluster/find_bucket.py")
    assert account["restored"] == 1
    for statement in account["statements"]:
        if statement["Action"][0].startswith("s3:"):
            assert "results" in str(statement["Resource"]).lower()


def test_head_is_on_demand_and_all_training_is_on_spot_gpus_from_zero(account):
    assert account["head"].get("InstanceLifecycle") is None
    assert account["worker"]["InstanceLifecycle"] == "spot"
    assert account["config"]["available_node_types"]["gpu"]["min_workers"] == 0
    assert largest_cluster(account["config"]) == [Nodes(cpus=8, gpus=1, count=4)]


def test_cluster_limit_caps_the_node_types_together():
    types = {
        "head": {"resources": {"CPU": 2}},
        "small": {"resources": {"CPU": 8, "GPU": 1}, "max_workers": 4},
        "large": {"resources": {"CPU": 48, "GPU": 4}, "max_workers": 2},
    }
    config = {"max_workers": 3, "head_node_type": "head", "available_node_types": types}
    assert largest_cluster(config) == [Nodes(48, 4, 2), Nodes(8, 1, 1), Nodes(2, 0, 1)]


def test_nodes_are_set_up_as_in_the_ssh_file_which_is_tested_on_hosts(account):
    aws, ssh = account["config"], yaml.safe_load((CHECKOUT / "cluster-ssh.yaml").read_text())
    on_head = {"head_setup_commands", "head_start_ray_commands"}
    assert aws["head_setup_commands"][:-1] == ssh["head_setup_commands"]
    for key in ssh.keys() - {"cluster_name", "provider", "auth"} - on_head:
        assert aws[key] == ssh[key]
    assert ssh["head_start_ray_commands"][0].endswith(aws["head_start_ray_commands"][0])
    assert all((CHECKOUT / source).exists() for source in aws["file_mounts"].values())


@pytest.mark.slow
def test_search_on_a_head_alone_waits_while_the_autoscaler_requests_gpus(machine, account):
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "0" * 64}
    # moto's instances are records, with nothing to log in to.
    config = account["config"] | {"file_mounts": {}}
    config["provider"] = config["provider"] | {"disable_node_updaters": True}
    machine.path("ray_bootstrap_config.yaml").write_text(json.dumps(config))
    machine.run(
        """
        ip address add 10.77.0.2/32 dev lo && echo '10.77.0.2 head' >>/etc/hosts
        ray start --head --num-cpus=0 --include-dashboard=false --object-store-memory=100000000 \\
            --autoscaling-config=~/ray_bootstrap_config.yaml
        """,
        **MOTO,
        **token,
        RAY_enable_autoscaler_v2="1",
        RAY_CLOUD_INSTANCE_ID=account["head"]["InstanceId"],
        RAY_NODE_TYPE_NAME="head",
    )
    search = "cd && segfront run --address auto --space demo --eval-size 64"

    refused = machine.attempt(f"{search} --out large --gpus-per-trial 8", **token)
    assert refused.returncode == 2
    assert "at most 4 x (8 CPUs, 1 GPUs)" in refused.stderr

    machine.run(f"({search} --out waits) &>~/waits.log &", **token)
    wait_until(lambda: "needs 0.5 GPU" in machine.attempt("segfront status ~/waits").stdout)
    wait_until(lambda: re.search(r"Pending:\n.*gpu", machine.run("ray status", **token)))
