"""codex's notifications as ACP's updates, and its turns as responses or errors. No I/O."""

import contextlib
import re
from collections import Counter

from crosstie.acp import Json, codes, frames, updates
from crosstie.acp.values import as_count, as_object, as_objects, as_text, as_texts
from crosstie.agents.drivers.codex import cards
from crosstie.agents.drivers.common import shapes
from crosstie.agents.drivers.common.failures import failure
from crosstie.agents.spec import AgentSpec
from crosstie.errors import CrosstieError, NotFoundError, UnsupportedError, UsageError
from crosstie.trace import without_secrets

LIVE_OUTPUT_CHARS = 8 * 1024  # the tail that a running command's card shows

_DELTAS = {
    "item/agentMessage/delta": updates.MESSAGE,
    "item/plan/delta": updates.MESSAGE,
    "item/reasoning/summaryTextDelta": updates.THOUGHT,
    "item/reasoning/textDelta": updates.THOUGHT,
}
_COUNTS = ("inputTokens", "cachedInputTokens", "cacheWriteInputTokens")
_WRITTEN = ("outputTokens", "reasoningOutputTokens")
_REFUSALS = ("cyberPolicy", "bioPolicy", "misalignmentPolicyViolation")
_NO_THREAD = re.compile(r"no rollout found|invalid (?:session|thread) id|thread not found", re.I)
_IMAGE_URL = re.compile(r"data:([\w/+.-]+);base64,")


class Translator:
    """Text comes twice, in pieces and then whole; the host gets it once."""

    def __init__(self, spec: AgentSpec) -> None:
        self.open_cards: dict[str, Json] = {}
        self._spec = spec
        self._streamed: Counter[str] = Counter()  # characters, by item
        self._finished: set[str] = set()
        self._output: dict[str, str] = {}
        self._speaking: tuple[str, object] | None = None  # the kind and part of the last chunk
        self._tokens: Counter[str] = Counter()
        self._total: object = None
        self._warning = ""

    def begin_turn(self) -> None:
        for memory in (self._streamed, self._finished, self._tokens):
            memory.clear()
        self._speaking = None

    def updates(self, method: str, params: Json) -> list[Json]:
        item_id = as_text(params.get("itemId"))
        if method in _DELTAS:
            text = "" if item_id in self._finished else as_text(params.get("delta"))
            self._streamed[item_id] += len(text)
            return self._say(_DELTAS[method], (item_id, params.get("summaryIndex")), text)
        match method:
            case "item/started" | "item/completed":
                return self._item(as_object(params.get("item")), done=method == "item/completed")
            case "item/commandExecution/outputDelta" if item_id in self.open_cards:
                text = self._output.get(item_id, "") + as_text(params.get("delta"))
                text = self._output[item_id] = text[-LIVE_OUTPUT_CHARS:]
                change = {"toolCallId": item_id, "content": shapes.output(text)}
                return [{"sessionUpdate": "tool_call_update", **change}]
            case "turn/plan/updated":
                steps = as_objects(params.get("plan"))
                return [shapes.plan((step.get("step"), step.get("status")) for step in steps)]
            case "thread/tokenUsage/updated":
                return self._usage(as_object(params.get("tokenUsage")))
            case "thread/name/updated" if name := as_text(params.get("threadName")):
                return [{"sessionUpdate": "session_info_update", "title": name}]
        return self._notices(method, params)

    def history(self, turn: Json) -> list[Json]:
        self.begin_turn()
        batch = []
        for item in as_objects(turn.get("items")):
            if item.get("type") == "userMessage":
                blocks = filter(None, map(_user_block, as_objects(item.get("content"))))
                batch += [{"sessionUpdate": updates.USER_MESSAGE, "content": b} for b in blocks]
            batch += self._item(item, done=True)
        return batch

    def response(self, turn: Json) -> Json:
        """ACP's response for a turn that has ended. Raises the failure that it reports."""
        error, stop = as_object(turn.get("error")), "end_turn"
        if turn.get("status") == "interrupted":
            stop = "cancelled"
        elif error.get("codexErrorInfo") in _REFUSALS:
            stop = "refusal"
        elif "reason: max_output_tokens" in as_text(error.get("message")):
            stop = "max_tokens"
        elif turn.get("status") != "completed":
            raise turn_failure(self._spec, error)
        read, cached, stored = (self._tokens[name] for name in _COUNTS)
        written, thought = (self._tokens[name] for name in _WRITTEN)
        usage = shapes.usage(max(read - cached - stored, 0), cached, stored, written, thought)
        return {"stopReason": stop, "usage": usage}

    def _say(self, kind: str, part: object, text: str) -> list[Json]:
        if not text:
            return []
        last, self._speaking = self._speaking, (kind, part)
        follows = last is not None and last[0] == kind and last[1] != part
        return [updates.chunk(kind, f"\n\n{text}" if follows else text)]

    def _item(self, item: Json, *, done: bool) -> list[Json]:
        item_id = as_text(item.get("id"))
        if item_id in self._finished or (not done and item_id in self.open_cards):
            return []
        if done:
            self._finished.add(item_id)
        if call := cards.card(item, done=done):
            known = self.open_cards.pop(item_id, None)
            self._output.pop(item_id, None)
            if not done:
                self.open_cards[item_id] = call
            if not known:
                self._speaking = None
            return [{"sessionUpdate": "tool_call_update" if known else "tool_call", **call}]
        sent = self._streamed[item_id]
        match item.get("type") if done else None:
            case "agentMessage" | "plan":
                return self._say(updates.MESSAGE, (item_id, None), as_text(item.get("text"))[sent:])
            case "reasoning" if not sent:
                parts = as_texts(item.get("summary")) or as_texts(item.get("content"))
                return self._say(updates.THOUGHT, item_id, "\n\n".join(parts))
            case "contextCompaction":
                return [updates.notice("info", "The conversation was compacted.")]
        return []

    def _usage(self, usage: Json) -> list[Json]:
        if usage.get("total") == self._total:
            return []  # codex repeats the last request's count with news of its rate limits
        self._total, last = usage.get("total"), as_object(usage.get("last"))
        self._tokens.update({name: as_count(last.get(name)) for name in (*_COUNTS, *_WRITTEN)})
        used, size = as_count(last.get("totalTokens")), as_count(usage.get("modelContextWindow"))
        return [{"sessionUpdate": "usage_update", "used": used, "size": size}] if size else []

    def _notices(self, method: str, params: Json) -> list[Json]:
        match method:
            case "error" if params.get("willRetry"):
                reason = without_secrets(_reason(as_object(params.get("error"))))
                return [updates.notice("info", "The model's request failed; trying again.", reason)]
            case "warning" if as_text(params.get("message")) not in ("", self._warning):
                self._warning = params["message"]  # most are repeated in every turn
                return [updates.notice("info", self._warning)]
            case "mcpServer/startupStatus/updated" if params.get("status") == "failed":
                title = f"The MCP server {as_text(params.get('name'))} did not start."
                return [updates.notice("warning", title, as_text(params.get("error")))]
        return []


def turn_failure(spec: AgentSpec, error: Json) -> CrosstieError:
    info, status = error.get("codexErrorInfo"), None
    if info == "unauthorized":
        status = 401
    elif as_text(info).endswith("LimitExceeded"):
        status = 429
    for details in as_object(info).values():
        status = as_count(as_object(details).get("httpStatusCode")) or None
    return failure(spec, _reason(error), status)


def explain(spec: AgentSpec, error: codes.RpcError) -> CrosstieError:
    """For an error reply to one of our requests."""
    if _NO_THREAD.search(str(error)):
        return NotFoundError(f"{spec.name} has no such session: {error}")
    if error.code == codes.METHOD_NOT_FOUND or "unknown variant" in str(error):
        return UnsupportedError(f"This release of {spec.name} cannot do that; update it.")
    if error.code == codes.INVALID_PARAMS:
        return UsageError(f"{spec.name}: {error}")
    return failure(spec, str(error))


def _reason(error: Json) -> str:
    reason = as_text(error.get("additionalDetails")) or as_text(error.get("message"))
    with contextlib.suppress(ValueError):  # it is often the provider's whole reply
        body = as_object(as_object(frames.decode(reason)).get("error"))
        return as_text(body.get("message")) or reason
    return reason


def _user_block(entry: Json) -> Json | None:
    url = as_text(entry.get("url"))
    if image := _IMAGE_URL.match(url):
        return {"type": "image", "mimeType": image[1], "data": url[image.end() :]}
    return updates.text_block(entry["text"]) if as_text(entry.get("text")) else None
