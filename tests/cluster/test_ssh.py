"""`ray up cluster-ssh.yaml` from a laptop to a head and a worker, and searches on the two.

Each node's virtual environment starts out with this one's packages on its path, so install.sh
runs as it is but finds nothing to download.
"""

import subprocess
import sys
import sysconfig
from contextlib import ExitStack
from dataclasses import dataclass

import pyarrow.parquet as pq
import pytest
import yaml

from tests.cluster.hosts import CHECKOUT, ENVIRONMENT, HOME, Host, host, require, wait_until
from trainables.data.demo import write_demo

HEAD, WORKER = "10.77.0.2", "10.77.0.3"
FILE = f"{HOME}/cluster-ssh.yaml"
SPACE = {
    "extends": "demo",
    "head": ["unet", "linknet"],
    "backbone": "mobilenetv3_small",
    "scale": 0.75,
    "crop": 64,
    "depth": 4,
    "decoder_width": 0.25,
    "dice_weight": 0.5,
    "pretrained": False,
    "batch_size": 2,
    "epochs": 8,  # Of 8 steps, so the first rung ends after 4.
}
PLUGIN = """
import socket
import search
search.add_metric("on_worker", lambda truth, mask: float(socket.gethostname() == "worker"), True)
"""
BASHRC = """
export PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0
export RAY_OVERRIDE_RESOURCES='{"CPU": 1}' RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES=300000000
"""


@dataclass(frozen=True)
class Lab:
    laptop: Host
    head: Host
    worker: Host

    def on_head(self, command: str, flags: str = "") -> str:
        return self.laptop.run(f"ray exec {FILE} {flags} '{command}'")

    def search(self, name: str, options: str) -> list[dict]:
        """Run a detached search, fetch its folder to the laptop, and return its trials."""
        self.on_head(
            "segfront run --address auto --data job/data --space job/space.yaml --eval-size 64 "
            f"--plugin job/plugin.py --metrics on_worker --out runs/{name} {options} "
            f"&>{name}.log; echo $? >{name}.exit",
            flags="--tmux",
        )
        ended = self.head.path(f"{name}.exit")
        wait_until(lambda: ended.exists() and ended.read_text())
        assert ended.read_text() == "0\n", self.head.path(f"{name}.log").read_text()
        self.laptop.run(f"ray rsync-down {FILE} runs/{name} ~/")
        return pq.read_table(self.laptop.path(f"{name}/trials.parquet")).to_pylist()


def prepare_node(node: Host, name: str, address: str, laptop: Host) -> None:
    cable = f"{name} netns {laptop.pid} type veth peer name eth0 netns {node.pid}"
    subprocess.run(["ip", "link", "add", *cable.split()], env=ENVIRONMENT, check=True)
    laptop.run(f"ip link set {name} master switch up")
    node.path(".bashrc").write_text(BASHRC)
    node.path("key.pub").write_text(laptop.path(".ssh/segfront.pub").read_text())
    node.run(f"""
        ip address add {address}/24 dev eth0 && ip link set eth0 up
        printf '%s\\n' '{HEAD} head' '{WORKER} worker' >>/etc/hosts
        cd && {sys.executable} -m venv --without-pip segfront/venv
        echo {sysconfig.get_path("purelib")} >"$(echo segfront/venv/lib/*/site-packages)/tests.pth"
        sed '1c #!{HOME}/segfront/venv/bin/python' $(which ray) >segfront/venv/bin/ray
        chmod +x segfront/venv/bin/ray
        mkdir /run/sshd && ssh-keygen -q -t ed25519 -N '' -f host_key
        $(which sshd) -f /dev/null -h ~/host_key -o AuthorizedKeysFile=key.pub -o StrictModes=no
    """)


@pytest.fixture(scope="module")
def lab():
    require("sshd", "ssh", "ssh-keygen", "rsync", "pgrep", "tmux")
    with ExitStack() as stack:
        laptop, head, worker = (stack.enter_context(host(n)) for n in ("laptop", "head", "worker"))
        laptop.run("""
            ip link add switch type bridge && ip address add 10.77.0.1/24 dev switch
            ip link set switch up
            mkdir ~/.ssh && ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/segfront
        """)
        prepare_node(head, "head", HEAD, laptop)
        prepare_node(worker, "worker", WORKER, laptop)

        config = yaml.safe_load((CHECKOUT / "cluster-ssh.yaml").read_text())
        config["provider"] |= {"head_ip": HEAD, "worker_ips": [WORKER]}
        config["auth"]["ssh_user"] = "root"
        laptop.path("cluster-ssh.yaml").write_text(yaml.safe_dump(config))
        write_demo(laptop.path("job/data"), count=26, size=64)
        laptop.path("job/space.yaml").write_text(yaml.safe_dump(SPACE))
        laptop.path("job/plugin.py").write_text(PLUGIN)

        laptop.run(f"ray up --yes {FILE} && ray rsync-up {FILE} ~/job/ job/")
        lab = Lab(laptop, head, worker)
        wait_until(lambda: worker.attempt("pgrep -x raylet").returncode == 0)
        wait_until(lambda: "/2.0 CPU" in lab.on_head("ray status"))
        yield lab
        laptop.run(f"ray down --yes {FILE}")
        for node in (head, worker):
            wait_until(lambda node=node: node.attempt("pgrep -x raylet").returncode == 1)


def test_unfilled_file_is_refused_with_the_value_to_fill_in():
    with host("laptop") as laptop:
        done = laptop.attempt("ray up --yes cluster-ssh.yaml")
    assert done.returncode != 0
    assert "FILL_IN" in done.stderr.strip().splitlines()[-1]


@pytest.mark.slow
def test_nodes_get_the_code_alone_and_the_same_versions(lab):
    for node in (lab.head, lab.worker):
        uploaded = {path.name for path in node.path("segfront/code").iterdir()}
        assert uploaded - {"segfront.egg-info"} == {
            *("pyproject.toml", "README.md", "cluster", "search", "spaces", "trainables")
        }
        source = node.run("cd && segfront/venv/bin/python -c 'import spaces; print(spaces)'")
        assert f"{HOME}/segfront/code/" in source
    versions = lab.worker.path("segfront/venv/installed.txt").read_text()
    assert "\nray==" in versions
    assert versions == lab.head.path("segfront/versions.txt").read_text()


@pytest.mark.slow
def test_worker_with_another_python_than_the_head_says_so(lab):
    done = lab.worker.attempt(f"""
        mkdir -p ~/other/segfront && ln -s ~/segfront/venv ~/other/segfront/
        echo '# Python 3.99.0' >~/other/segfront/versions.txt
        HOME={HOME}/other bash cluster/install.sh worker
    """)
    assert done.returncode == 1
    assert "but the head has Python 3.99.0" in done.stderr


@pytest.mark.slow
def test_cluster_refuses_a_client_with_another_token(lab):
    status = f"ray status --address {HEAD}:6379"
    assert "CPU" in lab.laptop.run(status, RAY_AUTH_MODE="token")
    refused = lab.laptop.attempt(status, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN="0" * 64)
    assert refused.returncode != 0
    assert "authentication" in (refused.stdout + refused.stderr).lower()


@pytest.mark.slow
def test_search_completes_on_both_hosts_with_no_shared_files(lab):
    trials = lab.search("both", "--sampler grid --keep-models all")
    assert [trial["status"] for trial in trials] == ["completed"] * 2
    assert sorted(trial["val_on_worker"] for trial in trials) == [0, 1]
    assert len(list(lab.laptop.path("both/models").glob("*.safetensors"))) == 2
    assert "finished" in lab.on_head("segfront status runs/both")
    assert not lab.worker.path("job").exists()
    assert not lab.worker.path("runs").exists()
    copied = [path for path in lab.worker.path(".cache/segfront").rglob("*") if path.is_file()]
    assert len(copied) > 1  # Its own cache, beside the transfer's lock.


@pytest.mark.slow
def test_promoted_trial_spans_both_hosts(lab):
    (trial,) = lab.search("spanning", "--workers-per-trial 2 --trials 1")
    assert (trial["status"], trial["epochs_trained"]) == ("completed", 8)
    assert 0 < trial["val_on_worker"] < 1  # Each rank scored some of the images.
    epochs = pq.read_table(lab.laptop.path("spanning/epochs.parquet")).to_pylist()
    assert [row["epoch"] for row in epochs] == list(range(1, 9))
    assert [row["epoch"] for row in epochs if row["val_iou"] is not None] == [4, 8]
