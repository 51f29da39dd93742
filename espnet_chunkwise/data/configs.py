"""Training YAMLs, which may build on one another."""

from pathlib import Path
from typing import Any

from espnet_chunkwise.data.tables import read_yaml
from espnet_chunkwise.errors import require


def read_config(path: Path, _users: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The file's settings over those of its `base`: a file beside it, or a list of them."""
    require(path.resolve() not in _users, f"{path}: is its own base")
    own = read_yaml(path)
    bases = own.pop("base", [])
    merged: dict[str, Any] = {}
    for name in bases if isinstance(bases, list) else [bases]:
        base = path.parent / str(name)
        require(base.is_file(), f"{path}: its base {base} does not exist")
        merged = overlaid(merged, read_config(base, (*_users, path.resolve())))
    return overlaid(merged, own)


def overlaid(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    result = dict(below)
    for key, value in above.items():
        if below.get(key, value) != value:  # another class does not take this one's settings
            result.pop(f"{key}_conf", None)
    for key, value in above.items():
        are_sections = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = overlaid(result[key], value) if are_sections else value
    return result
