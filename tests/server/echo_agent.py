"""An ACP agent with parallel sessions, for tests and benchmarks. Standard library only.

It echoes a prompt, unless the prompt holds a command in braces; the last one counts:
  {sleep S}  {deaf S} ignores a cancel   {stream N SIZE}   {flood} until cancelled
  {recall} all prompts of this session   {length} of the prompt   {call TOOL} by MCP
"""

import itertools
import json
import re
import sys
import threading
import time
import urllib.request

COMMAND = [sys.executable, "-S", __file__]
CAPABILITIES = {"mcpCapabilities": {"http": True}, "sessionCapabilities": {"close": {}}}
CHUNKS_PER_WRITE = 64

_ORDER = re.compile(r"\{(sleep|deaf|stream|flood|recall|length|call)\b([\w .]*)\}")
_writing = threading.Lock()


def line(**frame):
    return json.dumps({"jsonrpc": "2.0", **frame}).encode() + b"\n"


def write(data):
    with _writing:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


class Session:
    def __init__(self, session_id, servers):
        self.id = session_id
        self.servers = servers
        self.prompts = []
        self.cancelled = threading.Event()
        if servers:
            self.mcp("tools/list", {})

    def mcp(self, method, params):
        [server] = self.servers
        headers = {header["name"]: header["value"] for header in server["headers"]}
        request = urllib.request.Request(server["url"], line(id=1, method=method, params=params))
        request.headers.update(headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.loads(reply.read().rpartition(b"data: ")[2])["result"]

    def chunk(self, text):
        update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}
        return line(method="session/update", params={"sessionId": self.id, "update": update})

    def turn(self, request_id, text):
        self.prompts.append(text)
        name, words = (_ORDER.findall(text) or [("echo", "")])[-1]
        if answer := getattr(self, name)(*words.split()):
            write(self.chunk(answer))
        reason = "cancelled" if self.cancelled.is_set() else "end_turn"
        write(line(id=request_id, result={"stopReason": reason}))

    def echo(self):
        return self.prompts[-1]

    def recall(self):
        return "\n".join(self.prompts)

    def length(self):
        return str(len(self.prompts[-1]))

    def sleep(self, seconds):
        write(self.chunk("Wait. "))
        return None if self.cancelled.wait(float(seconds)) else self.echo()

    def deaf(self, seconds):
        time.sleep(float(seconds))
        return self.echo()

    def stream(self, count, size):
        chunk = self.chunk("x" * int(size))
        for sent in range(0, int(count), CHUNKS_PER_WRITE):
            if not self.cancelled.is_set():
                write(chunk * min(CHUNKS_PER_WRITE, int(count) - sent))

    def flood(self):
        while not self.cancelled.is_set():
            self.stream(1, 65536)

    def call(self, tool):
        if "</client_result>" in self.prompts[-1]:  # a replay, which holds the result already
            return self.echo()
        try:
            return self.mcp("tools/call", {"name": tool, "arguments": {}})["content"][0]["text"]
        except (OSError, ValueError) as error:
            return f"The call failed: {error}"


def main():
    sessions, numbers = {}, itertools.count(1)
    for frame in map(json.loads, sys.stdin.buffer):
        params, result = frame.get("params", {}), {}
        session = sessions.get(params.get("sessionId"))
        match frame.get("method"):
            case "initialize":
                result = {"protocolVersion": 1, "agentCapabilities": CAPABILITIES}
            case "session/new":
                session = Session(f"s{next(numbers)}", params["mcpServers"])
                sessions[session.id] = session
                result = {"sessionId": session.id}
            case "session/prompt":
                session.cancelled.clear()
                text = "".join(block.get("text", "") for block in params["prompt"])
                threading.Thread(target=session.turn, args=(frame["id"], text), daemon=True).start()
                continue
            case "session/cancel" if session:
                session.cancelled.set()
            case "session/close" if session:
                sessions.pop(session.id).cancelled.set()
        if "id" in frame:
            write(line(id=frame["id"], result=result))


if __name__ == "__main__":
    main()
