"""Holds an agent's JSON to the client's schema. jsonschema is slow to load, so it loads on use."""

import contextlib
import json
import re
import signal
import threading
from collections.abc import Iterator
from typing import Any

from crosstie.acp import Json, frames
from crosstie.errors import AgentError, UsageError
from crosstie.server.model import Tool

MAX_PROBLEM_LENGTH = 500
CHECK_SECONDS = 2  # of processor time for one check, during which every other request waits

_OPENING = re.compile(r"[{\[]")


class FaultyAnswerError(AgentError):
    """The answer is not what the client asked for. The message is fit to show to the agent."""


def check_schema(schema: Json) -> None:
    import jsonschema

    try:
        with _limited(UsageError(f"The JSON schema takes over {CHECK_SECONDS} s to read.")):
            jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise UsageError(f"Invalid JSON schema: {error.message[:MAX_PROBLEM_LENGTH]}.") from error
    except (TypeError, AttributeError, ValueError, RecursionError) as error:
        raise UsageError("Invalid JSON schema: bad `$schema`, or nested too deeply.") from error


def check_value(value: Any, schema: Json, what: str) -> None:
    import jsonschema
    import referencing.exceptions

    # With a registry of its own, jsonschema fetches no `$ref` from the network or the disk.
    validator = jsonschema.validators.validator_for(schema)(schema, registry=referencing.Registry())
    too_slow = f"{what} takes over {CHECK_SECONDS} s to check against its schema"
    try:
        with _limited(FaultyAnswerError(too_slow)):
            problem = jsonschema.exceptions.best_match(validator.iter_errors(value))
    except referencing.exceptions.Unresolvable as error:
        raise UsageError("Invalid JSON schema: a `$ref` points to nothing inside it.") from error
    except RecursionError as error:
        raise UsageError("Invalid JSON schema: its references never end.") from error
    except (TypeError, AttributeError, ValueError, ArithmeticError, re.error) as error:
        raise UsageError("Invalid JSON schema: it cannot be evaluated.") from error
    if problem is not None:
        reason = problem.message[-MAX_PROBLEM_LENGTH:]
        raise FaultyAnswerError(f"{what} does not fit its schema at {problem.json_path}: {reason}")


def check_arguments(arguments: Json, tool: Tool) -> None:
    """Providers accept tools whose schemas are not quite valid. Calls to those pass unchecked."""
    with contextlib.suppress(UsageError):
        check_schema(tool.schema)
        check_value(arguments, tool.schema, f"The call to {tool.name}")


def json_answer(text: str, schema: Json) -> str:
    """The JSON in an answer, without the fence or the remarks that models put around it."""
    _, fence, fenced = text.partition("```")
    candidates = [text, fenced.removeprefix("json").rpartition("```")[0]] if fence else [text]
    if opening := _OPENING.search(text):
        candidates.append(text[opening.start() : max(text.rfind("}"), text.rfind("]")) + 1])
    for candidate in candidates:
        try:
            value = frames.decode(candidate)
        except ValueError:
            continue
        check_value(value, schema, "The answer")
        return candidate.strip()
    raise FaultyAnswerError("The answer is not valid JSON")


def compact(value: Any) -> str:
    """JSON for a model to read."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


@contextlib.contextmanager
def _limited(error: Exception) -> Iterator[None]:
    """Raise `error` in a block that runs past CHECK_SECONDS. Windows has no such timer.

    A `pattern` can backtrack for years. `re` holds the interpreter meanwhile, so a thread would
    not help, but it does heed signals.
    """
    if not hasattr(signal, "setitimer") or threading.current_thread() != threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        raise error

    signal.signal(signal.SIGVTALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, CHECK_SECONDS)
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, lambda *_: None)  # by default, a late one is fatal
