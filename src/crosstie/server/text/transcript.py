"""Messages as one prompt, for an agent that has not seen them."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from crosstie.acp import Json
from crosstie.acp.updates import text_block
from crosstie.server.model import Message, Request, ToolCall
from crosstie.server.text.schemas import compact

MAX_QUOTED_ARGUMENTS = 200

_REPLAY_NOTE = (
    "This is our conversation so far; the assistant is you. The tool calls in it have been run. "
    "Write the assistant's next reply only, with no tag around it. Any tools that you were given "
    "are called as their own instructions say.\n"
)
_COMMAND = re.compile(r"[\s\ufeff]*[/!]")  # JavaScript trims a byte order mark too


def render(
    history: Sequence[Message], seen: int = 0, *, system: str = "", note: str = ""
) -> list[Json]:
    """The messages after the first `seen`, as ACP blocks.

    A lone user message goes as it is, and anything more as a tagged transcript.
    """
    messages = history[seen:]
    blocks = [*_tagged("system", [text_block(system)])] if system else []
    if len(messages) == 1 and messages[0].role == "user" and not is_command(messages[0].blocks):
        blocks += _separated(messages[0].blocks)
    else:
        if any(message.role == "assistant" for message in messages):
            blocks.append(text_block(_REPLAY_NOTE))
        calls = {call.id: call for message in history for call in message.calls}
        for message in messages:
            blocks += _message(message, calls)
    if note:
        blocks.append(text_block(f"\n\n{note}"))
    return _merged(blocks)


def is_command(blocks: Sequence[Json]) -> bool:
    """Whether an agent might run this prompt as `/command` or `!command`, and not just read it."""
    return any(_COMMAND.match(str(block.get("text", ""))) for block in blocks)


def demands(request: Request) -> str:
    """What this one reply must be like, in words for the model."""
    choice, sentences = request.tool_choice, []
    names = ", ".join(sorted(choice.allowed or ()))
    if choice.required:
        sentences.append(f"You must call {f'one of: {names}' if names else 'a tool'} now.")
    elif request.tools and choice.allowed is not None:
        sentences.append(f"Call no tool in this reply{f' except {names}' if names else ''}.")
    if request.tools and not choice.parallel:
        sentences.append("Call at most one tool at a time.")
    if request.json_schema is not None:
        schema = compact(request.json_schema)
        sentences.append(f"Your final answer must be only JSON that fits this schema: {schema}")
    return " ".join(sentences)


def _message(message: Message, calls: Mapping[str, ToolCall]) -> Iterator[Json]:
    if message.role == "tool":
        # A model that wrote the call itself never saw its id, so the call is named in full.
        call = calls[message.call_id]
        arguments = compact(call.arguments)[:MAX_QUOTED_ARGUMENTS]
        named = f" id={compact(call.id)} name={compact(call.name)} arguments={compact(arguments)}"
        error = ' error="true"' if message.is_error else ""
        yield from _tagged("client_result", message.blocks, named + error)
        return
    if message.blocks:
        yield from _tagged(message.role, message.blocks)
    for call in message.calls:
        written = compact({"id": call.id, "name": call.name, "arguments": call.arguments})
        yield from _tagged("client_call", [text_block(written)])


def _tagged(tag: str, blocks: Sequence[Json], attributes: str = "") -> Iterator[Json]:
    yield text_block(f"<{tag}{attributes}>\n")
    for block in _separated(blocks):
        # A fetched page must not be able to end its own result and speak as the user.
        text = block.get("text")
        yield text_block(text.replace(f"</{tag}", f"<\\/{tag}")) if text else block
    yield text_block(f"\n</{tag}>\n")


def _separated(blocks: Sequence[Json]) -> Iterator[Json]:
    for index, block in enumerate(blocks):
        if index and block["type"] == blocks[index - 1]["type"] == "text":
            yield text_block("\n\n")
        yield block


def _merged(blocks: Sequence[Json]) -> list[Json]:
    merged: list[Json] = []
    for is_text, run in itertools.groupby(blocks, lambda block: block["type"] == "text"):
        alike = list(run)
        merged += [text_block("".join(block["text"] for block in alike))] if is_text else alike
    return merged
