"""The site's secret key, generated once into the data directory."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

from chatsite.config import Config, SettingError

SHORTEST_PUBLIC_KEY = 32


def secret_key_of(config: Config) -> str:
    """It signs sign-ins and encrypts API keys, so a public site refuses one that could be guessed."""
    key = config.secret_key or _stored_key(config.data_dir)
    if config.public_url and len(key) < SHORTEST_PUBLIC_KEY:
        source = "CHATSITE_SECRET_KEY" if config.secret_key else config.data_dir / "secret_key"
        raise SettingError(
            f"{source} is too short for a public site: it has {len(key)} characters and needs "
            f"{SHORTEST_PUBLIC_KEY}. Make one with `openssl rand -hex 32`, or remove it to get a new one."
        )
    return key


def _stored_key(data_dir: Path) -> str:
    path = data_dir / "secret_key"
    if not path.exists():
        _generate(path)
    if key := path.read_text("utf-8-sig", "replace").strip():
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
