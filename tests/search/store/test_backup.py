"""The copy in S3, against moto on loopback."""

import contextlib
import itertools
import shutil
import uuid

import boto3
import pytest
from botocore.exceptions import EndpointConnectionError
from moto.server import ThreadedMotoServer

from search import run
from search.store.backup import Backup
from spaces.errors import SegfrontError, UserError
from tests.search.driver.in_process import SIX, Search
from trainables.training.rung import train_rung

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "testing")
        yield boto3.client("s3", "us-east-1")
    server.stop()


@pytest.fixture
def address(s3):
    bucket = uuid.uuid4().hex
    s3.create_bucket(Bucket=bucket)
    return f"s3://{bucket}"


def opened(address, folder):
    backup = Backup.of(address, folder / "run")
    backup.restore()
    return backup


def test_a_new_head_resumes_from_the_bucket(trees, tmp_path, address, monkeypatch):
    search = Search(tmp_path, trees, {"head": "[exg, exgr]"}, trials=1)
    with opened(address, tmp_path).kept_up():
        first = search.go(train_rung).trials.to_pylist()
    shutil.rmtree(tmp_path / "run")
    monkeypatch.setenv("SEGFRONT_BACKUP", address)
    result = run(trees, space=tmp_path / "space.yaml", out=tmp_path / "run", trials=2, quiet=True)
    assert result.trials.to_pylist()[:1] == first
    assert result.saved_trials() == {0, 1}
    files = {p: p.read_bytes() for p in (tmp_path / "run").rglob("[!.]*") if p.is_file()}
    shutil.rmtree(tmp_path / "run")
    opened(address, tmp_path)
    assert {path: path.read_bytes() for path in files} == files


@pytest.mark.parametrize("uploads", [0, 1, 2, 3, 5, 99])
def test_a_head_that_is_lost_during_an_upload_leaves_a_whole_run(trees, tmp_path, address, uploads):
    search, backup = Search(tmp_path, trees, SIX, trials=2), opened(address, tmp_path)
    count, upload = itertools.count(), backup._client.upload_file

    def failing(*arguments):
        if next(count) >= uploads:
            raise EndpointConnectionError(endpoint_url="the bucket")
        upload(*arguments)

    search.go(rungs=1)
    with contextlib.suppress(SegfrontError), backup.kept_up():
        search.go(rungs=3)
        backup._client.upload_file = failing
    shutil.rmtree(tmp_path / "run")
    opened(address, tmp_path)
    store = Search(tmp_path, trees, SIX, trials=2).store
    assert store.trials[0].progress.trained > 0
    for trial in store.trials:
        assert trial.progress.trained or not trial.progress.checkpoint
        assert not trial.final or store.model_of(trial).exists()
    if uploads == 99:
        assert [t.progress for t in store.trials] == [t.progress for t in search.store.trials]


def test_a_running_search_is_copied_and_old_checkpoints_go(
    trees, tmp_path, address, s3, monkeypatch
):
    monkeypatch.setattr("search.store.backup.LEAST_SECONDS", 0)
    monkeypatch.setattr("search.store.backup.UPLOADING_SHARE", 1e9)
    search, backup = Search(tmp_path, trees, SIX, trials=1), opened(address, tmp_path)
    for _ in range(2):
        search.go(rungs=1)
        backup.tick()
        backup._upload.result()
    keys = [entry["Key"] for entry in s3.list_objects_v2(Bucket=address[5:])["Contents"]]
    copied = [key.rpartition("/")[2] for key in keys if "/checkpoints/" in key]
    assert copied == [search.store.trials[0].progress.checkpoint]


def test_a_folder_that_is_behind_its_copy_does_not_overwrite_it(trees, tmp_path, address):
    search = Search(tmp_path, trees, SIX, trials=1)
    search.go(rungs=1)
    older = shutil.copytree(tmp_path / "run", tmp_path / "older")
    with opened(address, tmp_path).kept_up():
        search.go()
    opened(address, tmp_path)
    shutil.rmtree(tmp_path / "run")
    older.rename(tmp_path / "run")
    with pytest.raises(UserError, match="would overwrite them"):
        opened(address, tmp_path)


@pytest.mark.parametrize(
    ("given", "cause"), [("s3://absent", "NoSuchBucket"), ("b", "s3://BUCKET")]
)
def test_a_backup_that_cannot_be_kept_stops_the_search_at_once(s3, trees, tmp_path, given, cause):
    with pytest.raises(UserError, match=cause):
        run(trees, backup=given, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
