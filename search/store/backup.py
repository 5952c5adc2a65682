"""A copy of the run folder in S3, which outlives the machine and from which another resumes.

The copy is a run folder at every moment. As on disk, a file is there before the study names it,
and is deleted only after the study has let go of it.
"""

import io
import logging
import os
import re
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from search.results import baselines
from search.results.columns import completed
from search.results.status import STATUS_FILE
from search.results.table_files import TABLES
from search.store.run_folder import locked
from search.store.study import WEIGHT_NAMES, StudyStore
from spaces.errors import SegfrontError, UserError, cause_of
from trainables.parallel import threaded_map

logger = logging.getLogger(__name__)

LEAST_SECONDS = 60  # Between two uploads: the most work that a lost machine costs.
UPLOADING_SHARE = 0.1  # Of the time. The study grows with the run, and goes up whole.
THREADS = 8
_STAGING = ".backup"
_DERIVED = (
    *(f"{name}.parquet" for name in TABLES),
    *(STATUS_FILE, "run.log", "report.html", "front.png", "front.pdf"),
)
_CHANGED_IN_PLACE = ("study.db", "run.log")  # The others are replaced whole.


class Backup:
    """`address` ends with the folder's path from the home folder, so one command has one copy."""

    def __init__(self, client: Any, bucket: str, prefix: str, folder: Path) -> None:
        self._client, self._bucket, self._folder = client, bucket, folder
        home = Path.home() if folder.is_relative_to(Path.home()) else folder.anchor
        self._prefix = f"{prefix}/{folder.relative_to(home).as_posix()}/".lstrip("/")
        self.address = f"s3://{bucket}/{self._prefix}"
        self._uploaded: dict[str, tuple[int, int] | None] = {}  # Each file as it then was here.
        self._uploader = ThreadPoolExecutor(1)
        self._upload: Future[None] | None = None
        self._due = 0.0

    @classmethod
    def of(cls, given: str | None, folder: Path) -> "Backup | None":
        address = given or os.environ.get("SEGFRONT_BACKUP") or "none"
        if address.lower() == "none":
            return None
        if not (parts := re.fullmatch(r"s3://([\w.-]+)(.*)", address)):
            raise UserError(f"--backup is s3://BUCKET, s3://BUCKET/FOLDER or none, not {address}.")
        try:
            import boto3
        except ImportError:
            raise UserError("--backup needs boto3: pip install '.[cluster]'.") from None
        return cls(
            boto3.client("s3"), parts[1], parts[2].strip("/"), Path(os.path.normpath(folder))
        )

    def restore(self) -> bool:
        """Fetch the run if only the copy exists, and say whether. A folder must not be behind."""
        with self._reaching("read", UserError):
            sizes = self._listed()
            restores = "study.db" in sizes and not (self._folder / "run.yaml").exists()
            if restores:
                logger.info(f"Fetching the run from {self.address}.")
                self._download(list(sizes))
            elif "trials.parquet" in sizes:
                self._check_not_behind()
        for name, size in sizes.items():
            stamp = _stamp(self._folder / name)
            self._uploaded[name] = (
                stamp if _is_weights(name) and stamp and stamp[0] == size else None
            )
        return restores

    @contextmanager
    def kept_up(self) -> Iterator[None]:
        """Upload now and at the end, however that comes. In between, call `tick`."""
        with self._reaching("write", UserError):
            self._send(self._snapshot())
        logger.info(f"A copy is kept in {self.address}.")
        try:
            yield
        finally:
            self._uploader.shutdown()
            with self._reaching("write", SegfrontError):
                self._send(self._snapshot())

    def tick(self) -> None:
        """Start an upload if one is due. Call it from the thread that writes the study."""
        if self._upload and self._upload.done():
            if error := self._upload.exception():
                logger.info(f"Warning: the backup failed, and will be retried: {cause_of(error)}.")
            self._upload = None
        if not self._upload and time.monotonic() >= self._due:
            self._upload = self._uploader.submit(self._send, self._snapshot())

    def _snapshot(self) -> dict[str, tuple[int, int]]:
        """Put the files that have changed aside, and return the stamps of all."""
        inner = (*StudyStore.weight_files(self._folder), *baselines.baseline_files(self._folder))
        names = ["run.yaml", "study.db", *_DERIVED]
        names += [str(path.relative_to(self._folder)) for path in inner]
        stamps = {name: stamp for name in names if (stamp := _stamp(self._folder / name))}
        staging = self._empty_staging()
        for name, stamp in stamps.items():
            if stamp != self._uploaded.get(name):
                keep = shutil.copyfile if name in _CHANGED_IN_PLACE else os.link
                keep(self._folder / name, staging / name)
        return stamps

    def _send(self, stamps: dict[str, tuple[int, int]]) -> None:
        started, staging = time.monotonic(), self._folder / _STAGING
        self._due = started + LEAST_SECONDS

        def upload(name: str) -> None:
            self._client.upload_file(str(staging / name), self._bucket, self._prefix + name)
            self._uploaded[name] = stamps[name]

        changed = [name for name in stamps if stamps[name] != self._uploaded.get(name)]
        try:
            for stage in range(3):
                list(threaded_map(upload, (n for n in changed if _stage(n) == stage), THREADS))
        finally:
            shutil.rmtree(staging)
        for name in filter(_is_inner, self._uploaded.keys() - stamps.keys()):
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + name)
            del self._uploaded[name]
        self._due = max(self._due, started + (time.monotonic() - started) / UPLOADING_SHARE)

    def _listed(self) -> dict[str, int]:
        """The size of each of the run's files in the copy."""
        pages = self._client.get_paginator("list_objects_v2").paginate(
            Bucket=self._bucket, Prefix=self._prefix
        )
        entries = (entry for page in pages for entry in page.get("Contents", ()))
        sizes = {entry["Key"].removeprefix(self._prefix): entry["Size"] for entry in entries}
        ours = ("run.yaml", "study.db", *_DERIVED)
        return {name: size for name, size in sizes.items() if name in ours or _is_inner(name)}

    def _download(self, names: list[str]) -> None:
        with locked(self._folder):
            staging = self._empty_staging()

            def download(name: str) -> None:
                self._client.download_file(self._bucket, self._prefix + name, str(staging / name))

            list(threaded_map(download, names, THREADS))
            for path in sorted(staging.iterdir(), key=lambda path: path.name == "run.yaml"):
                path.replace(self._folder / path.name)
            staging.rmdir()

    def _check_not_behind(self) -> None:
        content = io.BytesIO()
        self._client.download_fileobj(self._bucket, f"{self._prefix}trials.parquet", content)
        rows = completed(pq.ParquetFile(content).read()).to_pylist()
        has_study = (self._folder / "study.db").exists()
        trials = StudyStore(self._folder).trials if has_study else []
        here = {(trial.trial_id, trial.progress.finished_seconds) for trial in trials}
        if lacking := {(row["trial_id"], row["finished_seconds"]) for row in rows} - here:
            raise UserError(
                f"{self.address} has results that {self._folder} lacks, such as trial "
                f"{min(lacking)[0]}, and a backup would overwrite them. Move the folder away to "
                "go on from the copy, or choose another --out."
            )

    def _empty_staging(self) -> Path:
        staging = self._folder / _STAGING
        with suppress(FileNotFoundError):
            shutil.rmtree(staging)
        for name in (*WEIGHT_NAMES, baselines.FOLDER):
            (staging / name).mkdir(parents=True)
        return staging

    @contextmanager
    def _reaching(self, doing: str, kind: type[SegfrontError]) -> Iterator[None]:
        from boto3.exceptions import Boto3Error
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except (Boto3Error, BotoCoreError, ClientError) as error:
            raise kind(
                f"Could not {doing} the backup {self.address}: {cause_of(error)}. What is in "
                f"{self._folder} stays. Run the command again, or with --backup none."
            ) from error


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns
    return None


def _is_weights(name: str) -> bool:
    return any(re.fullmatch(f"{folder}/{own}", name) for folder, own in WEIGHT_NAMES.items())


def _is_inner(name: str) -> bool:
    """Whether it is one of the run's files in a subfolder. Those come and go."""
    return _is_weights(name) or bool(
        re.fullmatch(f"{baselines.FOLDER}/{baselines.FILE_NAME}", name)
    )


def _stage(name: str) -> int:
    """What the study refers to goes up before it, and what is derived from it after it."""
    return 2 if name in _DERIVED else int(name == "study.db")
