"""An MCP server with one tool, `lookup`, over stdio or HTTP. Standard library only."""

import contextlib
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

TOKEN = "Bearer token-of-the-tool-server"
TOOL = {
    "name": "lookup",
    "description": "Looks a word up.",
    "inputSchema": {"type": "object", "properties": {"word": {"type": "string"}}},
}
STDIO = {"name": "words", "command": sys.executable, "args": ["-I", "-S", __file__], "env": []}

_listed = set()


def listed(entry):
    """Whether an agent has asked this HTTP server for its tools."""
    return urlsplit(entry["url"]).port in _listed


def answer(request):
    params = request.get("params") or {}
    match request["method"]:
        case "initialize":
            result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}}
            result["serverInfo"] = {"name": "words", "version": "1"}
        case "tools/list":
            result = {"tools": [TOOL]}
        case "tools/call":
            text = f"meaning-of-{params['arguments']['word']}"
            result = {"content": [{"type": "text", "text": text}]}
        case _:
            error = {"code": -32601, "message": "Method not found"}
            return json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": error})
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.headers["authorization"] != TOKEN:
            return self.send_error(401)
        if request["method"] == "tools/list":
            _listed.add(self.server.server_port)
        body = answer(request).encode() if "id" in request else b""
        self.send_response(200 if body else 202)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body)

    def do_GET(self):
        with contextlib.suppress(ConnectionError):
            self.send_error(405)

    def log_message(self, *_):
        """Keeps the access log out of the test output."""


@contextlib.contextmanager
def over_http():
    """Yields the entry for ACP's `mcpServers`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/mcp"
        headers = [{"name": "Authorization", "value": TOKEN}]
        try:
            yield {"type": "http", "name": "words", "url": url, "headers": headers}
        finally:
            server.shutdown()


if __name__ == "__main__":
    for line in sys.stdin:
        if "id" in (message := json.loads(line)):
            print(answer(message), flush=True)
