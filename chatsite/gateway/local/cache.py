"""One converted copy of each model for all of the user's data directories."""

import fcntl
import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from chatsite.gateway.local.progress import ProgressReporter
from chatsite.gateway.local.source import ModelSource, ModelUnavailable


def model_file(source: ModelSource, progress: ProgressReporter) -> Path:
    if source.is_file:
        return source.checked_file()
    target = user_cache_path("chatsite") / "models" / f"{source.text.replace('/', '--')}.Q8_0.gguf"
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with _locked(target.with_suffix(".lock"), progress):
            if not target.exists():
                _build(source.text, target, progress)
    return target


@contextmanager
def _locked(path: Path, progress: ProgressReporter) -> Iterator[None]:
    with path.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress.report("downloading", 0, "Waiting for another process that is downloading it")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _build(repository: str, target: Path, progress: ProgressReporter) -> None:
    """The target appears whole or not at all."""
    from chatsite.gateway.local import convert

    folder = target.with_suffix(".partial")
    # An interrupted run leaves its unfinished files here. Those that it finished are used again.
    shutil.rmtree(folder / ".cache", ignore_errors=True)
    progress.report("downloading", 0, "Downloading")
    for name in convert.DESCRIPTION_FILES:
        _download(repository, name, folder, None)
    convert.check_supported(folder)
    _download(repository, convert.WEIGHTS_FILE, folder, progress)
    converted = folder / target.name
    convert.convert(folder, converted, lambda share: progress.report("converting", share, "Converting"))
    with converted.open("rb") as file:
        os.fsync(file.fileno())
    converted.replace(target)
    shutil.rmtree(folder)


def _download(repository: str, name: str, folder: Path, progress: ProgressReporter | None) -> None:
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    class DownloadBar(tqdm):  # type: ignore[type-arg]
        # A Xet transfer has two bars, for bytes received and bytes written. The one ahead is reported.
        furthest = 0.0

        def __init__(self, *args: Any, **options: Any) -> None:
            options.update(disable=False, file=io.StringIO())
            super().__init__(*args, **options)

        def display(self, msg: str | None = None, pos: int | None = None) -> None:
            if progress and self.total and self.n > DownloadBar.furthest:
                DownloadBar.furthest = self.n
                detail = f"Downloading: {self.n / 1e6:.0f} of {self.total / 1e6:.0f} MB"
                progress.report("downloading", min(1, self.n / self.total), detail)

    try:
        hf_hub_download(repository, name, local_dir=folder, tqdm_class=DownloadBar)
    except Exception as error:
        # The hub's client raises its own errors, its HTTP library's and the system's.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelUnavailable(f"{repository} could not be downloaded from Hugging Face: {cause}") from error
