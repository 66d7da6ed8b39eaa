"""Results that take seconds to work out, kept on disk. Root obeys them, so only files that are root's alone count."""

import contextlib
import json
import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any

from collector import paths

_MOST_FILES = 512


def remembered(kind: str, key: str, work_out: Callable[[], Any]) -> Any:
    """The JSON value stored under `key`, or else what `work_out` gives. A cache that cannot be used is no error."""
    path = Path(paths.CACHE, kind, f"{key}.json")
    with contextlib.suppress(OSError, ValueError):
        if all(map(_is_roots_alone, (path, path.parent, path.parent.parent))):
            return json.loads(path.read_bytes())
    value = work_out()
    with contextlib.suppress(OSError):
        for folder in (path.parent.parent, path.parent):
            folder.mkdir(mode=0o755, exist_ok=True)
        if all(map(_is_roots_alone, (path.parent, path.parent.parent))):
            _store(path, value)
    return value


def _store(path: Path, value: Any) -> None:
    draft = path.with_suffix(f".{os.urandom(4).hex()}")
    draft.touch(mode=0o600)
    draft.write_text(json.dumps(value))
    draft.replace(path)
    for old in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-_MOST_FILES]:
        old.unlink()


def _is_roots_alone(path: Path) -> bool:
    status = path.stat()
    return status.st_uid == 0 and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
