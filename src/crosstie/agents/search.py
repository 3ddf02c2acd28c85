"""Where programs are: PATH, then the folders that an editor's bare PATH leaves out."""

import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence

WINDOWS = sys.platform == "win32"
_WINDOWS_SUFFIXES = (".exe", ".com", ".cmd", ".bat")  # never the POSIX shim that npm puts beside
_SHEBANG = re.compile(rb"#!\s*\S*/env\s+(?:-\S+\s+|\w+=\S*\s+)*([\w.+-]+)")

# `~` is the home folder, and `$NAME` a variable that the folder's tool honours.
USUAL_FOLDERS = (
    "~/.local/bin",  # pipx, uv, and most install scripts
    "~/bin",
    "$XDG_BIN_HOME",
    "$PIPX_BIN_DIR",
    "$UV_TOOL_BIN_DIR",
    "~/.claude/local",
    "~/.opencode/bin",
    "$NPM_CONFIG_PREFIX/bin",
    "$npm_config_prefix/bin",
    "~/.npm-global/bin",
    "~/.npm-packages/bin",
    "$PNPM_HOME",
    "$PNPM_HOME/bin",
    "~/.local/share/pnpm",
    "~/.local/share/pnpm/bin",
    "~/Library/pnpm",
    "~/.yarn/bin",
    "$BUN_INSTALL/bin",
    "~/.bun/bin",
    "~/.deno/bin",
    "$VOLTA_HOME/bin",
    "~/.volta/bin",
    "$NVM_BIN",
    "$NVM_DIR/versions/node/*/bin",
    "~/.nvm/versions/node/*/bin",
    "~/.config/nvm/versions/node/*/bin",
    "$FNM_DIR/aliases/default/bin",
    "~/.local/share/fnm/aliases/default/bin",
    "~/.local/share/fnm/node-versions/*/installation/bin",
    "~/.fnm/node-versions/*/installation/bin",
    "~/Library/Application Support/fnm/node-versions/*/installation/bin",
    "$N_PREFIX/bin",
    "~/n/bin",
    "~/.nodenv/shims",
    "$MISE_DATA_DIR/shims",
    "~/.local/share/mise/shims",
    "$ASDF_DATA_DIR/shims",
    "~/.asdf/installs/nodejs/*/bin",
    "~/.asdf/shims",
    "~/.pyenv/shims",
    "~/Library/Python/*/bin",
    "$CARGO_HOME/bin",
    "~/.cargo/bin",
    "~/go/bin",
    "~/.pixi/bin",
    "~/.nix-profile/bin",
    "$APPDATA/npm",
    "$APPDATA/Python/*/Scripts",
    "$LOCALAPPDATA/pnpm",
    "$LOCALAPPDATA/Volta/bin",
    "$LOCALAPPDATA/Microsoft/WinGet/Links",
    "$NVM_SYMLINK",
    "$ProgramFiles/nodejs",
    "$ProgramData/chocolatey/bin",
    "~/scoop/shims",
)
SYSTEM_FOLDERS = (
    "/opt/homebrew/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/usr/local/bin",
    "/opt/local/bin",
    "/run/current-system/sw/bin",
    "/snap/bin",
    "/usr/bin",
)


def search_folders(path: str | None = None) -> list[str]:
    """The folders that exist, best first. `path` stands for PATH."""
    usual = (folder for pattern in USUAL_FOLDERS for folder in _expand(pattern))
    folders = [*_path_folders(path), *usual, *_npm_prefix(), *(() if WINDOWS else SYSTEM_FOLDERS)]
    return [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder)]


def find_files(binary: str, folders: Sequence[str]) -> list[str]:
    """Each distinct file that `binary`, a name or a path, can mean. Some may not be executable."""
    binary = os.path.expanduser(binary)
    if os.path.dirname(binary):
        stems = [os.path.abspath(binary)]
    else:
        stems = [f"{folder}{os.sep}{binary}" for folder in folders]
    if WINDOWS and not binary.lower().endswith(_WINDOWS_SUFFIXES):
        stems = [stem + suffix for stem in stems for suffix in _WINDOWS_SUFFIXES]
    distinct: dict[str, str] = {}
    for file in filter(os.path.isfile, stems):
        distinct.setdefault(os.path.realpath(file), file)
    return list(distinct.values())


def is_executable(file: str) -> bool:
    return os.access(file, os.X_OK)


def runnable_path(executable: str, path: str | None) -> str:
    """`path`, with what `executable` needs to start: its own folder and its interpreter's."""
    entries = (path or os.defpath).split(os.pathsep)
    if not executable:
        return os.pathsep.join(entries)
    folder = os.path.dirname(executable)
    interpreter = _interpreter(executable)
    if folder not in entries:
        # Under a version manager the interpreter beside it is the one that it was installed for.
        beside = interpreter and folder not in SYSTEM_FOLDERS and find_files(interpreter, [folder])
        entries.insert(0 if beside else len(entries), folder)
    if interpreter and not find_files(interpreter, entries):
        found = filter(is_executable, find_files(interpreter, search_folders()))
        entries.extend(map(os.path.dirname, list(found)[:1]))
    return os.pathsep.join(entries)


def _interpreter(executable: str) -> str | None:
    """The program that a script looks up on PATH."""
    try:
        with open(executable, "rb") as file:
            head = file.read(256)
    except OSError:
        return None
    if (match := _SHEBANG.match(head)) and match[1] not in (b"sh", b"bash"):
        return match[1].decode()
    # The wrappers that pnpm, yarn and npm on Windows write are shell scripts that call node.
    return "node" if head.startswith(b"#!") or executable.lower().endswith(".cmd") else None


def _path_folders(path: str | None) -> Iterator[str]:
    for entry in (os.environ.get("PATH", "") if path is None else path).split(os.pathsep):
        folder = os.path.expanduser(entry.strip('"'))
        if os.path.isabs(folder):  # a relative entry would let a project supply the agent
            yield os.path.normpath(folder)


def _expand(pattern: str) -> Iterable[str]:
    head, _, rest = pattern.partition("/")
    root = os.path.expanduser(head if head == "~" else os.environ.get(head[1:], ""))
    if not os.path.isabs(root):
        return ()
    matches = glob.glob(rest, root_dir=root) if "*" in rest else [rest]
    newest_first = sorted(matches, key=lambda m: [*map(int, re.findall(r"\d+", m))], reverse=True)
    return (os.path.normpath(os.path.join(root, match)) for match in newest_first)


def _npm_prefix() -> list[str]:
    """The folder that `npm config set prefix` chose."""
    try:
        with open(os.path.expanduser("~/.npmrc"), encoding="utf-8-sig", errors="replace") as file:
            values = re.findall(r"^\s*prefix\s*=(.*)", file.read(), re.M)
    except OSError:
        return []
    prefixes = (os.path.expanduser(os.path.expandvars(v.strip().strip("\"'"))) for v in values)
    return [p if WINDOWS else os.path.join(p, "bin") for p in prefixes if os.path.isabs(p)]
