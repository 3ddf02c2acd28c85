"""The page's own files. They hold no data, so they are served without the key."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response

_FOLDER = Path(__file__).with_name("static")
# Not the system's table, in which Windows often calls a script text/plain.
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {"/": (_FOLDER / "index.html", "text/html")} | {
    f"/dashboard/{file.name}": (file, _TYPES[file.suffix])
    for file in _FOLDER.iterdir()
    if file.suffix in _TYPES
}
_HEADERS = {
    # With trusted types required and none allowed, the browser refuses to parse text as HTML.
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}

PAGE_PATHS = frozenset(_FILES)


def page_file(request: Request) -> Response:
    file, media_type = _FILES[request.scope["path"]]
    return Response(file.read_bytes(), headers=_HEADERS, media_type=media_type)
