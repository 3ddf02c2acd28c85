"""claude's lines as ACP's updates, and its results as responses or errors. No I/O."""

from collections import Counter

from crosstie.acp import Json, updates
from crosstie.acp.values import as_count, as_object, as_objects, as_text, as_texts
from crosstie.agents.drivers.claude import cards
from crosstie.agents.drivers.common import shapes
from crosstie.agents.drivers.common.failures import failure, is_hopeless
from crosstie.agents.spec import AgentSpec
from crosstie.errors import CrosstieError

MAX_RATE_LIMIT_WAIT_SECONDS = 10  # a longer wait is reported instead

_KINDS = {"text": updates.MESSAGE, "thinking": updates.THOUGHT}
_STATUS_OF_ERROR = {"authentication_failed": 401, "rate_limit": 429, "billing_error": 429}
_STOP_REASONS = {"max_tokens": "max_tokens", "refusal": "refusal"}
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
# Rows that claude files under the user's name, though the user did not write them.
_NOT_TYPED = ("<local-command-", "<command-", "<task-notification", "[Request interrupted")


class Translator:
    """Text comes twice, in pieces and then whole; the host gets it once."""

    def __init__(self, spec: AgentSpec) -> None:
        self._spec = spec
        self._streamed: Counter[str] = Counter()  # characters since the last whole message
        self._seen: set[str] = set()  # whole messages and calls of this turn
        self._open_calls: dict[str, tuple[str, Json]] = {}
        self._tasks: dict[str, Json] = {}
        self._error = ""
        self._model = ""
        self._context_tokens = 0

    def updates(self, line: Json) -> list[Json]:
        if line.get("type") == "stream_event":
            return (
                [] if line.get("parent_tool_use_id") else self._event(as_object(line.get("event")))
            )
        if line_id := as_text(line.get("uuid")):
            if line_id in self._seen:
                return []
            self._seen.add(line_id)
        match line.get("type"):
            case "assistant":
                return self._assistant(line)
            case "user":
                return self._results(line)
            case "system":
                return _notices(line)
            case "result":
                return self._context_use(line)
        return []

    def history(self, row: Json) -> list[Json]:
        """The updates for one row of a transcript."""
        if row.get("isSidechain") or row.get("type") not in ("user", "assistant"):
            return []
        said = [{"sessionUpdate": updates.USER_MESSAGE, "content": b} for b in typed_blocks(row)]
        return said + self.updates(row)

    def announce(self, call_id: str, name: str, arguments: Json) -> list[Json]:
        """The call's card, unless the host has it."""
        if not call_id or call_id in self._seen or call_id in self._open_calls:
            return []
        self._seen.add(call_id)
        self._open_calls[call_id] = (name, arguments)
        return [{"sessionUpdate": "tool_call", **cards.card(call_id, name, arguments)}]

    def begin_turn(self) -> None:
        self._streamed.clear()
        self._seen.clear()
        self._error = ""

    def response(self, result: Json) -> Json:
        """ACP's response for a `result` line. Raises the failure that it reports."""
        stop = _STOP_REASONS.get(as_text(result.get("stop_reason")), "end_turn")
        if result.get("subtype") == "error_max_turns":
            stop = "max_turn_requests"
        elif self._error == "max_output_tokens":
            stop = "max_tokens"
        elif result.get("is_error") and stop != "refusal":
            reason = as_text(result.get("result")) or "\n".join(as_texts(result.get("errors")))
            status = _STATUS_OF_ERROR.get(self._error) or result.get("api_error_status")
            raise failure(self._spec, reason or as_text(result.get("subtype")), status)
        counts = as_object(result.get("usage"))
        fresh, read, stored = (as_count(counts.get(name)) for name in _INPUT_COUNTS)
        thought = as_count(as_object(counts.get("output_tokens_details")).get("thinking_tokens"))
        written = as_count(counts.get("output_tokens"))
        return {"stopReason": stop, "usage": shapes.usage(fresh, read, stored, written, thought)}

    def _event(self, event: Json) -> list[Json]:
        if event.get("type") == "message_start":
            self._streamed.clear()
        delta = as_object(event.get("delta"))
        field = as_text(delta.get("type")).removesuffix("_delta")
        if field not in _KINDS or not (text := as_text(delta.get(field))):
            return []
        self._streamed[field] += len(text)
        return [updates.chunk(_KINDS[field], text)]

    def _assistant(self, line: Json) -> list[Json]:
        message, delegated = as_object(line.get("message")), line.get("parent_tool_use_id")
        if not delegated:
            self._error = as_text(line.get("error"))
        if line.get("error"):
            return []  # its text is the failure, which the result repeats
        batch = []
        for block in as_objects(message.get("content")):
            field = as_text(block.get("type"))
            if field == "tool_use":
                call = as_text(block.get("id")), as_text(block.get("name"))
                batch += self.announce(*call, as_object(block.get("input")))
            elif field in _KINDS and not delegated:
                text, sent = as_text(block.get(field)), self._streamed[field]
                self._streamed[field] = max(sent - len(text), 0)
                batch += [updates.chunk(_KINDS[field], text[sent:])] if len(text) > sent else []
        counts = as_object(message.get("usage"))
        if not delegated and (used := sum(as_count(counts.get(name)) for name in _INPUT_COUNTS)):
            self._context_tokens, self._model = used, as_text(message.get("model"))
        return batch

    def _results(self, line: Json) -> list[Json]:
        batch = []
        details = as_object(line.get("tool_use_result") or line.get("toolUseResult"))
        for block in as_objects(as_object(line.get("message")).get("content")):
            if call := self._open_calls.pop(as_text(block.get("tool_use_id")), None):
                batch.append(cards.ending(*call, block, details))
                if not block.get("is_error") and not line.get("parent_tool_use_id"):
                    batch += self._plan(*call, details)
        return batch

    def _plan(self, name: str, arguments: Json, details: Json) -> list[Json]:
        task_id = as_text(arguments.get("taskId"))
        if name == "TodoWrite":
            todos = as_objects(arguments.get("todos"))
            return [shapes.plan((todo.get("content"), todo.get("status")) for todo in todos)]
        if name == "TaskCreate":
            self._tasks[as_text(as_object(details.get("task")).get("id"))] = arguments
        elif name == "TaskUpdate" and task_id in self._tasks:
            self._tasks[task_id] = self._tasks[task_id] | arguments
            if arguments.get("status") == "deleted":
                del self._tasks[task_id]
        else:
            return []
        return [shapes.plan((t.get("subject"), t.get("status")) for t in self._tasks.values())]

    def _context_use(self, result: Json) -> list[Json]:
        models = as_object(result.get("modelUsage"))
        # A key may carry a suffix that the message's model lacks, such as `[1m]`.
        entry = next((v for key, v in models.items() if key.startswith(self._model)), None)
        size = as_count(as_object(entry).get("contextWindow"))
        if not size or not self._context_tokens:
            return []
        update = {"sessionUpdate": "usage_update", "used": self._context_tokens, "size": size}
        if type(cost := result.get("total_cost_usd")) in (int, float):
            update["cost"] = {"amount": cost, "currency": "USD"}
        return [update]


def hopeless_retry(spec: AgentSpec, line: Json, *, renews_login: bool) -> CrosstieError | None:
    """The failure behind an `api_retry` line, if waiting for claude is not worth it."""
    status, attempt = line.get("error_status"), as_count(line.get("attempt"))
    delay = line.get("retry_delay_ms")
    wait = delay / 1000 if isinstance(delay, int | float) and 0 < delay < 2**53 else 0
    if status not in (401, 429) or (status == 401 and renews_login and attempt < 2):
        return None
    error = failure(spec, f"HTTP {status}", status, wait or None)
    return error if is_hopeless(error, attempt) or wait > MAX_RATE_LIMIT_WAIT_SECONDS else None


def typed_blocks(row: Json) -> list[Json]:
    """What the user wrote in a row of a transcript."""
    if row.get("type") != "user" or row.get("isMeta") or row.get("isCompactSummary"):
        return []
    blocks = cards.content_blocks(as_object(row.get("message")).get("content"))
    return [block for block in blocks if not block.get("text", "").startswith(_NOT_TYPED)]


def _notices(line: Json) -> list[Json]:
    content = as_text(line.get("content"))
    match line.get("subtype"):
        case "api_retry":
            cause = line.get("error_status") or "no connection"
            return [updates.notice("info", f"The model's request failed ({cause}); trying again.")]
        case "compact_boundary":
            return [updates.notice("info", "The conversation was compacted.")]
        case "informational" if content:
            return [
                updates.notice("warning" if line.get("level") == "warning" else "info", content)
            ]
        case "local_command_output" if content:
            return [updates.chunk(updates.MESSAGE, content)]
    return []
