"""A session's history as the updates that `session/load` replays."""

import itertools
from collections.abc import Iterable, Iterator

from crosstie.acp import Json, updates
from crosstie.acp.values import as_objects, as_text
from crosstie.openclaw.translate import prompt, rows
from crosstie.openclaw.translate.answer import Answer
from crosstie.openclaw.translate.call_ids import CallIds
from crosstie.openclaw.translate.cards import image_block
from crosstie.openclaw.translate.text import BREAK


def replay(history: Iterable[Json], cwd: str) -> Iterator[Json]:
    history = CallIds().in_history(history)
    for from_user, group in itertools.groupby(history, lambda row: row.get("role") == "user"):
        if from_user:
            yield from _prompts(row for row in group if not rows.is_recovery(row))
        else:
            yield from _answer(list(group), cwd)


def _prompts(history: Iterable[Json]) -> Iterator[Json]:
    for index, row in enumerate(history):
        text = prompt.without_context("\n".join(rows.texts(row)))
        images = [image_block(block) for block in rows.blocks(row, "image")]
        lost = max(images.count(None), len(as_objects(rows.meta(row).get("media"))))
        text = "\n".join(filter(None, [text, *["[attachment]"] * lost]))
        if text:
            yield updates.chunk(updates.USER_MESSAGE, BREAK + text if index else text)
        for image in filter(None, images):
            yield {"sessionUpdate": updates.USER_MESSAGE, "content": image}


def _answer(history: list[Json], cwd: str) -> Iterator[Json]:
    answer = Answer(cwd)
    yield from answer.catch_up(history, {})
    yield from answer.finish()
    last = history[-1]
    if last.get("role") == "assistant" and last.get("stopReason") == "error":
        cause = as_text(last.get("errorMessage")) or " ".join(rows.texts(last))
        yield updates.notice("error", "This turn failed.", cause)
