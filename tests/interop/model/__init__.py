"""A scripted model: a loopback HTTP server that real peers take for their provider.

    prompt = model.script(Say(calls=[Call("read", {"path": "a"})]), Say("Done."))

`prompt` is a marker to put into the user's message. The first request that holds it gets the first
step, and each assistant message after the marker moves on by one, so retries and side requests
cannot shift the script. A step may also be a function from the `Request` to a `Say`.

A dialect is a module in this folder with `serves(path)`, `parse(path, body)` and
`respond(request, say, http)`.
"""

import contextlib
import importlib
import json
import pkgutil
import re
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MARKER = re.compile(r"script-[0-9a-f]{12}")
UNSCRIPTED = "No script."
MAX_HOLD_SECONDS = 120


@dataclass
class Call:
    name: str
    arguments: dict
    id: str = field(default_factory=lambda: f"call{uuid.uuid4().hex[:12]}")


@dataclass
class Say:
    """One model response. In `text`, a number pauses that long and an Event waits until set."""

    text: str | list = ""
    thinking: str = ""
    calls: list[Call] = field(default_factory=list)
    cut_off: bool = False  # ends at the length limit
    status: int = 200  # any other makes `text` the error's message

    def pieces(self):
        for piece in [self.text] if isinstance(self.text, str) else self.text:
            if isinstance(piece, threading.Event):
                piece.wait(MAX_HOLD_SECONDS)
            elif isinstance(piece, int | float):
                time.sleep(piece)
            elif callable(piece):
                yield piece()
            elif piece:
                yield piece


@dataclass
class Request:
    body: dict
    messages: list[tuple[str, str]]  # role (system, user, assistant or tool) and content as JSON
    tools: list[str]
    stream: bool

    @property
    def text(self):
        return json.dumps(self.body)

    @property
    def tool_results(self):
        return [content for role, content in self.messages if role == "tool"]


class Model:
    def __init__(self):
        self._scripts = {}
        self._requests = {}
        self.all_requests = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def script(self, *steps):
        marker = f"script-{uuid.uuid4().hex[:12]}"
        self._scripts[marker] = [Say(step) if isinstance(step, str) else step for step in steps]
        self._requests[marker] = []
        return marker

    def requests(self, marker):
        """The requests that this script has answered."""
        return self._requests[marker]

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        self.all_requests.append(request)
        step = 0
        for role, content in reversed(request.messages):
            step += role == "assistant"
            markers = [m for m in MARKER.findall(content) if m in self._scripts]
            if role == "user" and markers:
                self._requests[markers[-1]].append(request)
                steps = self._scripts[markers[-1]]
                say = steps[min(step, len(steps) - 1)]
                return say(request) if callable(say) else say
        return Say(UNSCRIPTED)


class _Server(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        modules = pkgutil.iter_modules(__path__)
        dialects = (importlib.import_module(f"{__name__}.{module.name}") for module in modules)
        dialect = next((dialect for dialect in dialects if dialect.serves(self.path)), None)
        if dialect is None:
            return self.do_GET()
        request = dialect.parse(self.path, body)
        with contextlib.suppress(ConnectionError):
            dialect.respond(request, self.server.model.answer(request), self)
        return None

    def do_GET(self):
        self.send_json({"error": {"message": "Not found"}}, 404)

    def send_json(self, body, status=200):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def start_events(self):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()

    def send_event(self, data, name=None):
        text = data if isinstance(data, str) else json.dumps(data)
        head = f"event: {name}\n" if name else ""
        self.wfile.write(f"{head}data: {text}\n\n".encode())

    def log_message(self, *_):
        """Keeps the access log out of the test output."""
