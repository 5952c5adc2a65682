"""Reading text, JSON and YAML within their size limits, with errors that name the file."""

import json
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import TypeAdapter, ValidationError

from spaces.errors import UserError

MAX_TEXT_BYTES = 50_000_000
MAX_JSON_BYTES = 500_000_000
MAX_YAML_BYTES = 1_000_000

Schema = TypeVar("Schema")
_adapter = cache(TypeAdapter)


class UnreadableFile(UserError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.args[0]} {self.reason}"


def check_bytes(path: Path, limit: int) -> None:
    if path.stat().st_size > limit:
        raise UnreadableFile(
            path, f"is larger than {limit // 10**6:,} MB, the limit for such a file."
        )


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    check_bytes(path, limit)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UnreadableFile(
            path, "is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: CSV UTF-8)."
        ) from None


def read_json(path: Path) -> Any:
    check_bytes(path, MAX_JSON_BYTES)
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        reason = f"is cut off, or is not JSON in UTF-8 ({error}). Export or copy it again."
        raise UnreadableFile(path, reason) from None


def read_yaml(path: Path) -> Any:
    """Every scalar stays text, so that a class named `no` or `010` keeps its name."""
    try:
        return yaml.load(read_text(path, MAX_YAML_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('"<unicode string>", ', "").split())
        raise UnreadableFile(path, f"is cut off, or is not YAML ({cause}).") from None


def validated(content: object, schema: type[Schema], path: Path, format_name: str) -> Schema:
    """The `content` of the file at `path` as `schema`, or an error with its first fault."""
    try:
        return _adapter(schema).validate_python(content)  # type: ignore[arg-type]
    except ValidationError as error:
        fault = max(error.errors(include_input=False)[:3], key=lambda each: len(each["loc"]))
        place = ".".join(str(step) for step in fault["loc"] if "[" not in str(step))
        reason = f"is not valid {format_name}: {place or 'its top level'}: {fault['msg']}."
        raise UnreadableFile(path, reason) from None
