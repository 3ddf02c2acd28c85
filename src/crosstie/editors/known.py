"""The editors whose settings are a JSON file: where it lies, and what an agent's entry holds."""

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct


class Entry(Struct, frozen=True):
    """What an editor starts."""

    name: str
    argv: tuple[str, ...]
    env: Mapping[str, str] = {}


class Editor(Struct, frozen=True, kw_only=True):
    id: str
    title: str
    file: Callable[[], Path]
    table: str
    """The top-level member that holds the agents, by name."""
    next_step: str
    default_name: str = "Crosstie"
    fixed: Mapping[str, Any] = {}
    """Members that every entry needs."""
    from_shell: bool = False
    """It is a command, so it inherits the shell's variables; an entry is one `argv`."""
    plain_json: bool = False


def _zed_file() -> Path:
    home = Path.home()
    if sys.platform == "win32":
        folder = Path(os.environ.get("APPDATA") or home / "AppData" / "Roaming") / "Zed"
    elif sys.platform == "darwin":
        folder = home / ".config" / "zed"
    else:
        named = os.environ.get("FLATPAK_XDG_CONFIG_HOME") or os.environ.get("XDG_CONFIG_HOME", "")
        folder = (Path(named) if os.path.isabs(named) else home / ".config") / "zed"
    return folder / "settings.json"


EDITORS = {
    editor.id: editor
    for editor in (
        Editor(
            id="zed",
            title="Zed",
            file=_zed_file,
            table="agent_servers",
            fixed={"type": "custom"},
            next_step="In Zed's agent panel, start a new thread with {name}.",
        ),
        Editor(
            id="jetbrains",
            title="JetBrains",
            file=lambda: Path.home() / ".jetbrains" / "acp.json",
            table="agent_servers",
            next_step="In the IDE's AI Chat, choose the agent {name}.",
        ),
        Editor(
            id="acpx",
            title="acpx",
            file=lambda: Path.home() / ".acpx" / "config.json",
            table="agents",
            default_name="crosstie",
            from_shell=True,
            plain_json=True,
            next_step='Try it: acpx {name} exec "Hello"',
        ),
    )
}
