"""Which npm or PyPI package installed a program. Reading that beats starting it by seconds."""

import fnmatch
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from crosstie.process.shims import shim_target

MAX_METADATA_BYTES = 1024 * 1024
_SITE_PACKAGES = ("lib/python*/site-packages", "Lib/site-packages", "site-packages")


def package_version(executable: str, packages: Sequence[str]) -> str | None:
    """The version of whichever of `packages` the file belongs to; None if it belongs to none."""
    if not packages:
        return None
    file = Path(os.path.realpath(executable))
    try:
        return _npm_version(Path(shim_target(str(file)) or file), packages) or _pypi_version(
            file, packages
        )
    except OSError:
        return None


def _npm_version(file: Path, packages: Sequence[str]) -> str | None:
    for folder in reversed(file.parents):  # outermost first, as `*` matches a slash too
        for name in packages:
            if fnmatch.fnmatchcase(folder.as_posix().rpartition("/node_modules/")[2], name):
                try:
                    manifest = json.loads(_read(folder / "package.json"))
                except (ValueError, RecursionError):
                    return None
                version = manifest.get("version") if isinstance(manifest, dict) else None
                return version if isinstance(version, str) else None
    return None


def _pypi_version(file: Path, packages: Sequence[str]) -> str | None:
    """A script lies in `PREFIX/bin` or `PREFIX/Scripts`, and its package's RECORD lists it."""
    prefix = file.parent.parent
    listed = re.compile(rf"^(\.\./)+{re.escape(f'{file.parent.name}/{file.name}')},".encode(), re.M)
    for name in packages:
        if "/" in name:
            continue
        stem = name.replace("-", "_")
        for site in _SITE_PACKAGES:
            for folder in prefix.glob(f"{site}/{stem}-*.dist-info"):
                if listed.search(_read(folder / "RECORD")):
                    return folder.stem.removeprefix(f"{stem}-")
    return None


def _read(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(MAX_METADATA_BYTES)
