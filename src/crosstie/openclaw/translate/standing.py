"""Where a prompt stands, read from history when events were missed or cannot tell.

A prompt need not run under its own id. One that was queued behind another client's turn gets a
new run id, and so does one that the Gateway resumes after a restart, or after the agent has yielded
to its subagents. Only the order of the rows shows which run is ours.
"""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from crosstie.acp import Json
from crosstie.acp.values import as_object, as_objects, as_text, as_texts
from crosstie.errors import AgentError
from crosstie.openclaw.translate import ending, rows
from crosstie.openclaw.translate.ending import Ending


class Standing(Struct, kw_only=True):
    state: Literal["untraced", "queued", "running", "yielded", "unclear", "ended"]
    runs: list[str]
    """The ids under which the prompt ran, its own first."""
    rows: list[Json]
    in_flight: Json = {}
    ending: Ending = ending.END_TURN
    steered: bool = False
    """Another client's message has been mixed into our run."""


def read_standing(runs: Sequence[str], status: Json, page: Json, history: list[Json]) -> Standing:
    """`status` is `agent.wait` on the last of `runs`, asked before the newest `page` of history."""
    found = Standing(state="unclear", runs=list(runs), rows=[])
    in_flight, info = as_object(page.get("inFlightRun")), as_object(page.get("sessionInfo"))
    if status.get("yielded"):
        found.runs += _announcing_run(found, history, info)
    began, awaits_run, is_last = _claim_rows(found, history)
    flying = as_text(in_flight.get("runId"))
    status = status if found.runs[-1] == runs[-1] else {}
    pending = as_objects(as_object(page.get("pendingInputs")).get("items"))
    waiting = next((item.get("state") for item in pending if item.get("runId") == runs[0]), None)
    resuming = is_last and any(rows.is_recovery(as_object(i.get("message"))) for i in pending)
    finished = status.get("status") in ("ok", "error") and not ending.is_restart(status)
    if resuming or (awaits_run == "recovery" and is_last):
        finished = False
    if awaits_run and is_last and flying and not finished and _is_new(flying, found, history):
        found.runs.append(flying)

    if not began and waiting == "queued":
        found.state = "queued"
    elif status.get("yielded"):
        busy = info.get("hasActiveSubagentRun") or info.get("hasActiveRun")
        found.state = "queued" if busy else "yielded"
    elif finished:
        found.state, found.ending = "ended", _ending(status, found, info)
    elif flying in found.runs:
        found.state, found.in_flight = "running", in_flight
    elif not began and waiting:
        found.state = "ended"
        found.ending = ending.CANCELLED if waiting == "cancelled" else _never_ran()
    elif status.get("status") == "pending" and not _is_complete(found):
        found.state = "running" if began else "queued"
    elif not began and not found.rows:
        found.state = "untraced"
    elif resuming or (is_last and info.get("hasActiveRun") and not _is_complete(found)):
        found.state = "running"
    elif _is_complete(found) and awaits_run != "recovery":
        found.state, found.ending = "ended", _ending({}, found, info)
    elif info.get("lastRunId") in found.runs and info.get("status") == "failed":
        found.state, found.ending = "ended", _ending({"status": "error"}, found, info)
    return found


def _claim_rows(found: Standing, history: list[Json]) -> tuple[bool, str, bool]:
    """Says whether the prompt is there, what still lacks its run, and if no prompt follows it."""
    began, awaits_run, is_last, interjected = False, "", False, False
    for row in history:
        run = rows.run_id(row)
        if row.get("role") == "user":
            if rows.prompt_id(row) == found.runs[0]:
                began, awaits_run, is_last = True, "prompt", True
            elif is_last and rows.is_recovery(row):
                awaits_run = "recovery"
            else:
                awaits_run, is_last = "", False
                interjected = interjected or (began and rows.is_from_a_person(row))
            continue
        if run and awaits_run and _is_new(run, found, history):
            found.runs.append(run)
        if run in found.runs or (not run and (is_last or rows.prompt_id(row) == found.runs[0])):
            found.rows.append(row)
            found.steered = found.steered or interjected
            awaits_run = "" if run and run == found.runs[-1] else awaits_run
    return began, awaits_run, is_last


def _announcing_run(found: Standing, history: list[Json], info: Json) -> list[str]:
    """The run in which the agent goes on with its subagents' results, once there is one."""
    ids = [rows.run_id(row) for row in history]
    after = max((index for index, run in enumerate(ids) if run == found.runs[-1]), default=len(ids))
    later = [*ids[after:], *as_texts(info.get("activeRunIds"))]
    return [run for run in later if is_announcement(run) and run not in found.runs][:1]


def is_announcement(run: str) -> bool:
    return run.startswith("announce:")


def _is_new(run: str, found: Standing, history: list[Json]) -> bool:
    """Neither known to be ours, nor at work before our prompt."""
    for row in history:
        if rows.prompt_id(row) == found.runs[0]:
            break
        if run in (rows.run_id(row), rows.prompt_id(row)):
            return False
    return run not in found.runs


def _last_reply(found: Standing) -> Json:
    last = found.rows[-1] if found.rows else {}
    return last if last.get("role") == "assistant" else {}


def _is_complete(found: Standing) -> bool:
    last = _last_reply(found)
    if not last or rows.blocks(last, "toolCall") or rows.preamble_id(last):
        return False
    return as_object(last.get("openclawAbort")).get("origin") != "restart"


def _ending(status: Json, found: Standing, info: Json) -> Ending:
    last = _last_reply(found)
    reason = status.get("stopReason") or last.get("stopReason")
    if as_object(status.get("terminalReply")).get("disposition") == "silent":
        return ending.END_TURN
    if reason in ("rpc", "stop_command", "aborted", "timeout") or last.get("openclawAbort"):
        return ending.of_abort({"stopReason": reason})
    if status.get("status", "error" if reason == "error" else "ok") == "ok":
        return ending.stop_reason(reason)
    ours = info.get("lastRunId") in found.runs
    causes = (status.get("error"), ours and info.get("lastRunError"), *rows.texts(last))
    cause = next(filter(None, map(as_text, causes)), "")
    return ending.of_error({"errorMessage": cause}, as_text(last.get("errorMessage")))


def _never_ran() -> AgentError:
    return AgentError("The Gateway restarted before it ran this prompt. Send it again.")
