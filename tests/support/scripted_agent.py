"""An ACP agent in a process of its own, whose prompt says what it does. Standard library only.

A prompt is a JSON list of steps (see `steps`); any other text is echoed. Each step has one key:
  say, update, stderr, stdout: send that         request: [method, params], then say the answer
  flood: say that many KiB, for ever if null     wait: "cancel", or "ever" to ignore a cancel
  stop, error: end the turn with that            exit: end the process
  report: say the process's pid, argv and environment, and what `initialize` was sent
"""

import itertools
import json
import os
import sys
import time

COMMAND = [sys.executable, "-S", __file__]
LOGINS = [
    {"id": "key", "name": "Key"},
    {"id": "tty", "name": "Terminal", "type": "terminal", "args": ["--sign-in"], "env": {"A": "1"}},
]


def steps(*script):
    return json.dumps(script)


def register(home, **entry):
    """Makes it the agent `scripted` in the scratch config.toml."""
    entry = {"binary": COMMAND[0], "spawn_args": COMMAND[1:], "driver": "acp", **entry}
    (home / "crosstie").mkdir(exist_ok=True)
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in entry.items())
    (home / "crosstie/config.toml").write_text(f"[agents.scripted]\n{keys}")


def send(**frame):
    print(json.dumps({"jsonrpc": "2.0", **frame}), flush=True)


def frames():
    while line := sys.stdin.readline():
        yield json.loads(line)
    sys.exit()


def update(body):
    send(method="session/update", params={"sessionId": "s", "update": body})


def say(text):
    update({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}})


def turn(text, hello):
    cancelled = False
    for step in json.loads(text) if text.startswith("[{") else [{"say": text}]:
        match step:
            case {"say": text}:
                say(text)
            case {"update": body}:
                update(body)
            case {"stderr": text, **more}:
                print(text * more.get("times", 1), file=sys.stderr, flush=True)
            case {"stdout": text}:
                print(text, flush=True)
            case {"request": [method, params]}:
                send(id="q", method=method, params={"sessionId": "s", **params})
                while (frame := next(frames())).get("id") != "q":
                    cancelled |= frame.get("method") == "session/cancel"
                say(json.dumps(frame.get("result", frame.get("error")), sort_keys=True) + "\n")
            case {"flood": count}:
                for _ in itertools.islice(itertools.count(), count):
                    say("x" * 1023 + "\n")
            case {"wait": "cancel"}:
                cancelled = cancelled or any(f.get("method") == "session/cancel" for f in frames())
            case {"wait": "ever"}:
                time.sleep(600)
            case {"report": _}:
                facts = {"pid": os.getpid(), "argv": sys.argv[1:], "env": dict(os.environ)}
                say(json.dumps({**facts, "hello": hello}) + "\n")
            case {"stop": reason}:
                return {"result": {"stopReason": reason}}
            case {"error": error}:
                return {"error": error}
            case {"exit": status}:
                sys.exit(status)
    return {"result": {"stopReason": "cancelled" if cancelled else "end_turn"}}


def main():
    if "--sign-in" in sys.argv:
        print(f"signed in with A={os.environ.get('A')}")
        sys.exit(7)
    if "--crash" in sys.argv:
        sys.exit("no licence file")
    locked, hello = "--locked" in sys.argv, None
    for frame in frames():
        match frame.get("method"):
            case "initialize":
                hello = frame["params"]
                offer = {"agentCapabilities": {"auth": {"logout": {}}}, "authMethods": LOGINS}
                send(id=frame["id"], result={"protocolVersion": 1, **offer})
            case "authenticate" | "logout" as method:
                locked = method == "logout"
                send(id=frame["id"], result={})
            case "session/new" if locked:
                send(id=frame["id"], error={"code": -32000, "message": "Authentication required"})
            case "session/new":
                send(id=frame["id"], result={"sessionId": "s"})
            case "session/prompt":
                send(id=frame["id"], **turn(frame["params"]["prompt"][0]["text"], hello))
            case str() if "id" in frame:
                send(id=frame["id"], error={"code": -32601, "message": "Method not found"})


if __name__ == "__main__":
    main()
