"""What a text agent's session remembers, in a private folder that lets it be reopened."""

import contextlib
import os
import re
import shutil
import time
import uuid
from pathlib import Path

from msgspec import Struct, ValidationError, convert, to_builtins

from crosstie.config.paths import cache_dir
from crosstie.config.state import read_state, write_state
from crosstie.errors import ConfigError, NotFoundError

MAX_TRANSCRIPT_CHARS = 1024 * 1024  # the oldest turns go first
KEEP_DAYS = 30


class Memory(Struct):
    id: str
    agent: str
    conversation: str | None = None
    """The agent's own name for it."""
    turns: list[tuple[str, str]] = []
    """Each prompt with its answer."""
    cut: bool = False

    @classmethod
    def new(cls, agent_id: str) -> "Memory":
        _remove_old_sessions()
        return cls(str(uuid.uuid4()), agent_id)

    @classmethod
    def load(cls, session_id: str, agent_id: str) -> "Memory":
        if re.fullmatch(r"[0-9a-f-]{36}", session_id):
            with contextlib.suppress(ValidationError):
                memory = convert(read_state(_root() / session_id / "session.json"), cls)
                if (memory.id, memory.agent) == (session_id, agent_id):
                    return memory
        raise NotFoundError(f"No session {session_id}; one is kept for {KEEP_DAYS} days.")

    @property
    def folder(self) -> Path:
        return _root() / self.id

    def add_turn(self, prompt: str, answer: str) -> None:
        self.turns.append((prompt, answer))
        size = sum(len(prompt) + len(answer) for prompt, answer in self.turns)
        while size > MAX_TRANSCRIPT_CHARS:
            size -= sum(map(len, self.turns.pop(0)))
            self.cut = True

    def with_transcript(self, prompt: str) -> str:
        """The prompt for a process that knows nothing of the turns before."""
        if not self.turns:
            return prompt
        earlier = "".join(f"User: {asked}\n\nAssistant: {said}\n\n" for asked, said in self.turns)
        what = "The latest part of our conversation" if self.cut else "Our conversation so far"
        return f"{what}:\n\n{earlier}Reply to this new message:\n\n{prompt}"

    def save(self) -> None:
        write_state(self.folder / "session.json", to_builtins(self))

    def write(self, name: str, text: str) -> str:
        """Put a file into the folder, and return its path."""
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            (self.folder / name).write_bytes(text.encode())
        except OSError as error:
            raise ConfigError(f"Cannot write to {self.folder}: {error.strerror}.") from error
        return str(self.folder / name)

    def remove(self, name: str) -> None:
        with contextlib.suppress(OSError):
            (self.folder / name).unlink()

    def erase(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def _root() -> Path:
    return cache_dir() / "text-sessions"


def _remove_old_sessions() -> None:
    oldest = time.time() - KEEP_DAYS * 86400
    with contextlib.suppress(OSError), os.scandir(_root()) as entries:
        for entry in entries:
            if entry.stat().st_mtime < oldest:
                shutil.rmtree(entry.path, ignore_errors=True)
