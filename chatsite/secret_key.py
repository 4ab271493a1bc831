"""The site's secret key, generated once into the data directory."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

from chatsite.config import SettingError


def stored_secret_key(data_dir: Path) -> str:
    path = data_dir / "secret_key"
    if not path.exists():
        _generate(path)
    if key := path.read_text("utf-8-sig").strip():
        return key
    raise SettingError(f"{path} is empty: restore it from a backup, or delete it to make a new key")


def _generate(path: Path) -> None:
    # Linking a finished file lets one of several starting processes win, and none read half a key.
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(secrets.token_urlsafe(48))
        draft.flush()
        os.fsync(draft.fileno())
        with contextlib.suppress(FileExistsError):
            os.link(draft.name, path)
