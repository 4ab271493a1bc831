"""Bundle frontend/ into static/bundle/ and compile the translations.

Hatch runs this on every install. For a quick rebuild: `uv run python scripts/build_assets.py`.
"""

import gzip
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po
from deno import find_deno_bin  # type: ignore[import-untyped]
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent.parent
BUNDLE = ROOT / "static" / "bundle"
NODE_MODULES = ROOT / "node_modules"
TEXT_SUFFIXES = {".js", ".css", ".txt"}


class BuildError(Exception):
    """Deno could not install or bundle the browser code."""


def run_deno(*arguments: str | Path) -> None:
    environment = os.environ | {"DENO_NO_UPDATE_CHECK": "1", "NO_COLOR": "1"}
    result = subprocess.run(
        [find_deno_bin(), *arguments], cwd=ROOT, env=environment, capture_output=True, encoding="utf-8"
    )
    if result.returncode:
        raise BuildError(f"deno {arguments[0]} failed:\n{result.stderr}")


def entry_points() -> list[Path]:
    return sorted(path for path in ROOT.glob("frontend/*") if path.suffix in {".js", ".css"})


def bundle(entries: list[Path], target: Path) -> None:
    """Write the entries, their lazy chunks and everything those fetch into `target`."""
    run_deno("install", "--frozen")
    if entries:
        run_deno("bundle", "--platform=browser", "--minify", "--code-splitting", "--outdir", target, *entries)
    copy_katex_styles(target / "katex")
    write_licences(target / "LICENSES.txt")
    compress(target)


def copy_katex_styles(target: Path) -> None:
    # Deno cannot bundle fonts. The stylesheet lists WOFF2 first, so browsers never ask for the others.
    source = NODE_MODULES / "katex" / "dist"
    shutil.copytree(source / "fonts", target / "fonts", ignore=shutil.ignore_patterns("*.ttf", "*.woff"))
    shutil.copy(source / "katex.min.css", target)


def read_manifest(package: Path) -> Any:
    return json.loads((package / "package.json").read_bytes())


def dependencies(package: Path, installed_in: Path) -> Iterator[Path]:
    for name in read_manifest(package).get("dependencies", {}):
        found = (installed_in / name).resolve()
        yield found
        yield from dependencies(found, next(path for path in found.parents if path.name == "node_modules"))


def licence_notice(package: Path) -> str:
    manifest = read_manifest(package)
    licence = min(package.glob("[Ll][Ii][Cc][Ee][Nn]*"))
    return f"==== {manifest['name']} {manifest['version']} ====\n\n{licence.read_text('utf-8').strip()}\n"


def write_licences(target: Path) -> None:
    notices = {licence_notice(package) for package in dependencies(ROOT, NODE_MODULES)}
    target.write_text("\n".join(sorted(notices)), "utf-8")


def compress(folder: Path) -> None:
    """WhiteNoise sends NAME.gz in place of NAME to a browser that accepts it."""
    for path in [path for path in folder.rglob("*") if path.suffix in TEXT_SUFFIXES]:
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))


def replace_contents(source: Path, target: Path) -> None:
    """Keep `target` itself: uv watches it, and would rebuild at every run if it were new each time."""
    shutil.copytree(source, target, dirs_exist_ok=True)
    for path in target.rglob("*"):
        if path.is_file() and not (source / path.relative_to(target)).exists():
            path.unlink(missing_ok=True)


def compile_translations(catalogs: Iterable[Path]) -> None:
    for path in catalogs:
        with path.open("rb") as source, path.with_suffix(".mo").open("wb") as compiled:
            write_mo(compiled, read_po(source, abort_invalid=True))


def build() -> None:
    # Staged, so that a failed build leaves the last good bundle in place.
    with tempfile.TemporaryDirectory() as temporary:
        staged = Path(temporary, "bundle")
        bundle(entry_points(), staged)
        replace_contents(staged, BUNDLE)
    compile_translations(ROOT.glob("chatsite/locale/**/*.po"))


class AssetsHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build()


if __name__ == "__main__":
    try:
        build()
    except BuildError as error:
        raise SystemExit(str(error)) from None
