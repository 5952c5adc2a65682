"""Writing ONNX files, and the folder for a device, without replacing anything of the user's.

A file ends in a metadata entry with the digest of the rest, which protobuf merges into the model.
Only a file whose digest is still true is ever replaced.
"""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

from spaces.errors import UserError
from trainables.data.pairs import excerpt
from trainables.files import atomic_write

SCRIPT = Path(__file__).with_name("time_models.py")


def check_file(path: Path) -> None:
    if os.path.lexists(path) and not _is_unchanged_export(path):
        raise UserError(
            f"This would overwrite {path}. `segfront export` replaces only files that it wrote "
            "and that are unchanged. Remove it, or choose another --out."
        )


def check_folder(folder: Path, paths: Sequence[Path]) -> None:
    """The script times every ONNX file beside it, so the folder may hold none but `paths`."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. With --front, --out names a folder.")
    if others := sorted(set(folder.glob("[!.]*.onnx")) - set(paths)):
        raise UserError(
            f"{folder} holds models that are not of this front, and would be timed with it: "
            f"{excerpt((path.name for path in others), 3)}. Move them, or choose another --out."
        )
    for path in paths:
        check_file(path)
    script = folder / SCRIPT.name
    if os.path.lexists(script) and not (
        script.is_file() and script.read_bytes() == SCRIPT.read_bytes()
    ):
        raise UserError(
            f"This would overwrite {script}, which is not this version's script. Remove it, or "
            "choose another --out."
        )


def write_file(path: Path, graph: bytes, facts: Mapping[str, object]) -> None:
    check_file(path)
    body = graph + _metadata(facts)
    with atomic_write(path) as partial:
        partial.write_bytes(body + _ending(body))


def write_script(folder: Path) -> Path:
    with atomic_write(folder / SCRIPT.name) as partial:
        partial.write_bytes(SCRIPT.read_bytes())
    return folder / SCRIPT.name


def _metadata(facts: Mapping[str, object]) -> bytes:
    model = onnx.ModelProto()
    onnx.helper.set_model_props(model, {key: str(value) for key, value in facts.items()})
    return bytes(model.SerializeToString())


def _ending(body: bytes) -> bytes:
    return _metadata({"export_sha256": hashlib.sha256(body).hexdigest()})


def _is_unchanged_export(path: Path) -> bool:
    content = path.read_bytes() if path.is_file() else b""
    body = content[: -len(_ending(b""))]
    return content == body + _ending(body)
