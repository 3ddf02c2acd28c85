"""Sets up `.venv` with the named extras, unless it already matches pyproject.toml."""

import fcntl
import hashlib
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"


def main(extras: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before anything is installed
        sys.exit("Crosstie needs Python 3.11 or later. Name one in the variable PYTHON.")
    VENV.mkdir(exist_ok=True)
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamps = [VENV / f"installed-{name}" for name in ["product", *extras]]
    with (VENV / "bootstrap.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if all(stamp.exists() and stamp.read_text() == wanted for stamp in stamps):
            return
        print("Setting up .venv ...", file=sys.stderr)
        if not (VENV / "bin" / "pip").exists():
            venv.create(VENV, with_pip=True, symlinks=True)
        target = f"{ROOT}[{','.join(extras)}]" if extras else str(ROOT)
        pip = [VENV / "bin" / "python", "-m", "pip", "--disable-pip-version-check", "--quiet"]
        # The caller's stdin and stdout may be an editor's ACP pipes.
        installed = subprocess.run(
            [*pip, "install", "--editable", target], stdin=subprocess.DEVNULL, stdout=sys.stderr
        )
        if installed.returncode:
            sys.exit("pip could not install Crosstie's dependencies; its reasons are above.")
        for stamp in stamps:
            stamp.write_text(wanted)


if __name__ == "__main__":
    main(sys.argv[1:])
