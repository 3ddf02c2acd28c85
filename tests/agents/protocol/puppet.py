"""A stand-in for claude, codex or an ACP agent, whose frames copy the real ones' shapes.

Its protocol is in PUPPET_SPEAKS. PUPPET_REPLIES maps a request to the JSON members of its reply,
or to steps. A prompt that is a JSON list is run as steps, and any other is echoed. Each step is:
  ["say", text]     ["raw", latin-1 text, times]     ["err", text, times]     ["send", frame]
  ["ask", frame]    send it, and say the reply       ["exit", status]
  ["wait"]          until a cancel                   ["hang"]     ["flood", KiB]
It appends its arguments, and each frame that it reads, to the file PUPPET_LOG.
"""

import json
import os
import sys
import time

SPEAKS = os.environ["PUPPET_SPEAKS"]
CANCELS = ("interrupt", "turn/interrupt", "session/cancel")
REPLIES = {
    "initialize": {"result": {"protocolVersion": 1}},
    **json.loads(os.environ.get("PUPPET_REPLIES", "{}")),
}


def log(entry):
    with open(os.environ["PUPPET_LOG"], "a") as file:
        file.write(json.dumps(entry) + "\n")


def send(frame):
    sys.stdout.buffer.write(json.dumps(frame, separators=(",", ":")).encode() + b"\n")
    sys.stdout.buffer.flush()


def read():
    frame = json.loads(sys.stdin.readline() or sys.exit())
    log(frame)
    return frame, frame.get("method") or frame.get("request", {}).get("subtype")


def reply(request, members):
    if SPEAKS != "claude":
        return "id" in request and send({"id": request["id"], **members})
    body = {"subtype": "success", "response": members.get("result")}
    if "error" in members:
        body = {"subtype": "error", "error": members["error"]["message"]}
    response = {**body, "request_id": request["request_id"]}
    return send({"type": "control_response", "response": response})


def say(session, text):
    if SPEAKS == "claude":
        event = {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}
        send({"type": "stream_event", "event": event})
    elif SPEAKS == "codex":
        params = {"threadId": session, "itemId": "m", "delta": text}
        send({"method": "item/agentMessage/delta", "params": params})
    else:
        update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
        send({"method": "session/update", "params": {"sessionId": session, "update": update}})


def perform(steps, session):
    """Returns whether a cancel came."""
    cancelled = False
    for step in steps:
        match step:
            case ["say", text]:
                say(session, text)
            case ["raw" | "err" as where, text, times]:
                stream = sys.stdout if where == "raw" else sys.stderr
                stream.buffer.write(text.encode("latin-1") * times)
                stream.buffer.flush()
            case ["send", frame]:
                send(frame)
            case ["ask", frame]:
                send(frame)
                while (got := read())[1]:
                    cancelled |= got[1] in CANCELS
                    reply(got[0], {"result": {}})
                say(session, json.dumps(got[0]))
            case ["flood", count]:
                for _ in range(count):
                    say(session, "x" * 1024)
            case ["wait"]:
                while not cancelled:
                    frame, method = read()
                    cancelled = method in CANCELS
                    reply(frame, {"result": {}})
            case ["hang"]:
                time.sleep(600)
            case ["exit", status]:
                sys.exit(status)
    return cancelled


def turn(request, number):
    params = request.get("params", {})
    session = params.get("sessionId") or params.get("threadId")
    blocks = params.get("prompt") or params.get("input") or request["message"]["content"]
    text = blocks[0].get("text", "")
    if SPEAKS == "codex":
        reply(request, {"result": {"turn": {"id": str(number)}}})
    cancelled = perform(json.loads(text) if text.startswith("[") else [["say", text]], session)
    if SPEAKS == "claude":
        subtype = "error_during_execution" if cancelled else "success"
        send({"subtype": subtype, "is_error": cancelled, "type": "result"})
    elif SPEAKS == "codex":
        ended = {"id": str(number), "status": "interrupted" if cancelled else "completed"}
        send({"method": "turn/completed", "params": {"threadId": session, "turn": ended}})
    else:
        reply(request, {"result": {"stopReason": "cancelled" if cancelled else "end_turn"}})


def main():
    log({"argv": sys.argv[1:], "env": dict(os.environ)})
    sessions = 0
    for number in range(sys.maxsize):
        frame, method = read()
        if isinstance(REPLIES.get(method), list):
            perform(REPLIES[method], None)
        elif method in REPLIES:
            reply(frame, REPLIES[method])
        elif method in ("session/prompt", "turn/start") or frame.get("type") == "user":
            turn(frame, number)
        elif method in ("session/new", "thread/start"):
            name = f"s{(sessions := sessions + 1)}"
            reply(frame, {"result": {"sessionId": name, "thread": {"id": name}, "model": "m"}})
        elif method:
            reply(frame, {"result": {}})


main()
