"""Reading a space from a preset or a YAML file."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import yaml

from spaces.candidate import DEFAULT_CROP, Candidate
from spaces.errors import UserError
from spaces.keys import RANGE_KEYS, READERS, Value, read_flag
from spaces.names import find, lookup
from spaces.settings import overridden
from spaces.space import UNSET, Range, Space, Union

PRESETS = {path.stem: path for path in sorted((Path(__file__).parent / "presets").glob("*.yaml"))}
MAX_BYTES = 64 * 1024
MAX_DEPTH = 4
AUTO = "auto"
# Setting one of a group replaces the others, where that is inherited.
ALTERNATIVES = (("scale", "resolution"), ("steps", "epochs", "increment"))


def load_space(source: str | Path | None, default: Callable[[], str]) -> Space:
    """The preset or file `source`. `default()` names the preset for what it leaves open."""
    source = str(source or default())
    if preset := find(source, PRESETS):
        return _load(PRESETS[preset], None)
    path = Path(source).expanduser()
    if not path.is_file() and not path.suffix:
        lookup("preset", source, [AUTO, *PRESETS])
    if not path.is_file():
        raise UserError(f"The space file {path} does not exist.")
    return _load(path, default)


def stored_space(written: Mapping[str, Any]) -> Space:
    """The space that `Space.as_written` described."""
    root = yaml.compose(yaml.safe_dump(written, sort_keys=False), yaml.BaseLoader)
    assert root is not None
    return _read(root, None)


def _load(path: Path, default: Callable[[], str] | None) -> Space:
    try:
        return _read(_compose(path), default)
    except (UserError, yaml.YAMLError) as error:
        raise UserError(f"{path}: {error}") from None


def _read(root: yaml.Node, default: Callable[[], str] | None) -> Space:
    entries = _mapping(root, "key", [*READERS, "extends", "pairs", "families", "options"])
    parent = _text(entries.pop("extends")) if "extends" in entries else default and default()
    if parent and find(parent, [AUTO]):
        raise UserError(
            "`auto` depends on the data, so it cannot be extended. Copy the space that "
            "`segfront check` prints, and edit that."
        )
    base = _load(PRESETS[lookup("preset", parent, PRESETS)], None) if parent else _defaults()
    options = dict(base.options)
    if "options" in entries:
        own = _mapping(entries.pop("options"), "option", None)
        texts = {name: ",".join(map(_text, _items(node))) for name, node in own.items()}
        options = overridden(options, texts)
    listed = entries.pop("families", None)
    space = replace(_overlaid(base, entries), options=options)
    if listed is None:
        _check_crop(space, entries)
        return space
    families = {}
    for name, node in _mapping(listed, "family", None).items():
        own = _mapping(node, "key", [*READERS, "pairs"])
        families[name] = _overlaid(space, own)
        _check_crop(families[name], own)
    if not families:
        raise UserError(f"`families` on {_line(listed)} is empty.")
    return Union.of(families, options)


def _overlaid(base: Space, entries: Mapping[str, yaml.Node]) -> Space:
    """`base` with these keys in place of its own."""
    keys = dict(base.keys)
    for group in ALTERNATIVES:
        given = [key for key in group if key in entries]
        if len(given) > 1:
            one, other = given[:2]
            raise UserError(
                f"`{one}` on {_line(entries[one])} and `{other}` on {_line(entries[other])} "
                "exclude each other. Keep one, or put each in one of the space's `families`."
            )
        if given:
            keys |= dict.fromkeys(group, UNSET)
    if "resolution" in entries:
        keys["crop"] = UNSET
    keys |= {key: _entry(key, node) for key, node in entries.items() if key != "pairs"}
    if "scale" in entries and keys["crop"] == UNSET:
        keys["crop"] = (DEFAULT_CROP,)
    # A preset's pairs describe its own heads and backbones, not ones that replace them.
    pairs = frozenset() if {"head", "backbone"} & set(entries) else base.pairs
    if "pairs" in entries:
        pairs = frozenset(_pair(node) for node in _items(entries["pairs"]))
    return Space(keys, pairs)


def _check_crop(space: Space, entries: Mapping[str, yaml.Node]) -> None:
    if "crop" in entries and space.keys["scale"] == UNSET:
        raise UserError(
            f"`crop` on {_line(entries['crop'])} needs a `scale`, such as 0.5. With a "
            "`resolution`, a model trains on the whole photo."
        )


def _defaults() -> Space:
    default = Candidate("unet")
    return Space({key.name: (getattr(default, key.name),) for key in fields(Candidate)})


def _compose(path: Path) -> yaml.Node:
    """The file's nodes. Scalars stay text, as YAML 1.1 would misread `1e-4` and `010`."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise UserError(f"A space file may have at most {MAX_BYTES // 1024} KiB.")
    depth = 0
    for event in yaml.parse(content, yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise UserError(f"A space file may nest at most {MAX_DEPTH} levels deep.")
    root: yaml.Node | None = yaml.compose(content, yaml.BaseLoader)
    if root is None:
        raise UserError("The file is empty. Write a key on each line, such as `head: [unet, fpn]`.")
    return root


def _line(node: yaml.Node) -> str:
    return f"line {node.start_mark.line + 1}"


def _mapping(node: yaml.Node, kind: str, known: list[str] | None) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        raise UserError(f"{_line(node)} should be `name: value`, with a space after the colon.")
    entries = {}
    for key, value in node.value:
        name = lookup(kind, _text(key), known) if known else _text(key)
        if name in entries:
            raise UserError(f"`{name}` is given a second time on {_line(key)}.")
        entries[name] = value
    return entries


def _items(node: yaml.Node) -> list[yaml.Node]:
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    if not items:
        raise UserError(f"The list on {_line(node)} is empty.")
    return items


def _text(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode) or not node.value.strip():
        raise UserError(f"{_line(node)} should hold a single value.")
    return str(node.value).strip()


def _pair(node: yaml.Node) -> tuple[str, str]:
    head, slash, backbone = _text(node).partition("/")
    if not slash:
        raise UserError(f"The pair on {_line(node)} should read head/backbone.")
    return str(READERS["head"](head)), str(READERS["backbone"](backbone))


def _entry(key: str, node: yaml.Node) -> tuple[Value, ...] | Range:
    try:
        if isinstance(node, yaml.MappingNode):
            return _range(key, node)
        texts = [_text(item) for item in _items(node)]
        if any(mark in text for text in texts for mark in ",;"):
            raise UserError("Write a choice as [a, b] and a decimal with a point.")
        return tuple(dict.fromkeys(map(READERS[key], texts)))
    except UserError as error:
        raise UserError(f"`{key}` on {_line(node)}: {error}") from None


def _range(key: str, node: yaml.Node) -> tuple[Value] | Range:
    if key not in RANGE_KEYS:
        raise UserError("This key takes a value or a list, not a range.")
    parts = _mapping(node, "part of a range", ["low", "high", "log"])
    if not {"low", "high"} <= set(parts):
        raise UserError("A range needs `low` and `high`.")
    ends: list[Any] = [READERS[key](_text(parts[end])) for end in ("low", "high")]
    low, high = ends
    log = "log" in parts and bool(read_flag(_text(parts["log"])))
    if low > high:
        raise UserError(f"`low` ({low}) is above `high` ({high}).")
    if log and low <= 0:
        raise UserError("A log range needs `low` above 0.")
    return (low,) if low == high else Range(low, high, log)
