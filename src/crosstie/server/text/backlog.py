"""Text that waits for its reader."""

import io

from crosstie.errors import AgentError

MAX_ANSWER_CHARACTERS = 32 * 1024 * 1024
RUN_COST = 256  # characters charged for each change between text and thought


class Backlog:
    """Joins neighbouring chunks of one kind, so a reader that lags gets fewer and larger ones.

    An agent is never made to wait for a reader, as its process may serve other conversations.
    The limit counts all that was ever added.
    """

    def __init__(self) -> None:
        self._runs: list[tuple[str, io.StringIO]] = []
        self._kind = ""
        self._size = 0

    def add(self, kind: str, text: str) -> None:
        self._size += len(text) + (0 if kind == self._kind else RUN_COST)
        if self._size > MAX_ANSWER_CHARACTERS:
            raise AgentError(f"The answer is over {MAX_ANSWER_CHARACTERS:,} characters long.")
        if kind != self._kind or not self._runs:
            self._kind = kind
            self._runs.append((kind, io.StringIO(newline="")))
        self._runs[-1][1].write(text)

    def take(self) -> list[tuple[str, str]]:
        runs, self._runs = self._runs, []
        return [(kind, text.getvalue()) for kind, text in runs]
