"""Small run folders, and the command line, for the tests of what reads a run."""

import hashlib
import json

import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from click.testing import CliRunner

from benchmarks.synthetic_run import write_run, write_trials
from search.cli.main import main
from search.results.folder import load_run


def segfront(*arguments, status=0):
    result = CliRunner().invoke(main, [str(word) for word in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def printed(*arguments):
    return json.loads(segfront(*arguments, "--format", "json").stdout)


def run_of(folder, *trials, pairs=50):
    """A run of just these trials, numbered from 0. They are completed, with scores of 0.5."""
    schema = load_run(write_run(folder, trials=10, pairs=pairs)).trials.schema
    usual = {"status": "completed", "head": "unet", "backbone": "resnet18", "resolution": 64}
    usual |= {"gflops": 1.0, "params": 1000, "latency_ms": 2.0, "finished_seconds": 60.0}
    usual |= {name: 0.5 for name in schema.names if name.startswith(("val_", "test_"))}
    rows = [usual | {"trial_id": index} | trial for index, trial in enumerate(trials)]
    write_trials(folder, pa.Table.from_pylist(rows, schema))
    for name in ("images", "epochs"):
        edit(folder, name, lambda rows: [row for row in rows if row["trial_id"] < len(trials)])
    return load_run(folder)


def edit(folder, name, change):
    """Replace a table by what `change` makes of its rows."""
    path = folder / f"{name}.parquet"
    table = pq.read_table(path)
    pq.write_table(pa.Table.from_pylist(change(table.to_pylist()), table.schema), path)


def edit_info(folder, **changes):
    info = load_run(folder).info | changes
    (folder / "run.yaml").write_text(yaml.safe_dump(info, sort_keys=False))


def ids(table):
    return table["trial_id"].to_pylist()


def write_latency(run, folder, figures):
    """A latency file with these (ms, MB) by trial."""
    models = [
        {"trial_id": trial, "latency_ms": ms, "peak_memory_mb": mb}
        | {"weights_sha256": hashlib.sha256(run.model_path(trial).read_bytes()).hexdigest()}
        for trial, (ms, mb) in figures.items()
    ]
    device = {"machine": "Jetson Orin", "runtime": "onnxruntime 1.17", "threads": 4}
    (folder / "latency.json").write_text(json.dumps({"format": 1, **device, "models": models}))
    return folder / "latency.json"
