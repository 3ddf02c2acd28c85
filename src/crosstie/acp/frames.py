"""Bytes to JSON frames and back. No I/O."""

import json
from typing import Any, NamedTuple, NoReturn

MAX_FRAME_BYTES = 64 * 1024 * 1024
HEAD_BYTES = 256  # enough of a refused frame to find its id


class Oversized(NamedTuple):
    """Stands for a line past the limit, of which only the start was kept."""

    head: bytes


class LineSplitter:
    """Cuts a byte stream into lines, in linear time and bounded memory."""

    def __init__(self, limit: int = MAX_FRAME_BYTES) -> None:
        self._limit = limit
        self._partial = bytearray()
        self._skipping = False

    def feed(self, data: bytes) -> list[bytes | Oversized]:
        """Return the lines that `data` completes. Empty `data` is the end of the stream."""
        lines: list[bytes | Oversized] = []
        *complete, rest = (data or b"\n").split(b"\n")
        for piece in complete:
            if self._partial or self._skipping or len(piece) > self._limit:
                self._extend(piece, lines)
                piece = bytes(self._partial)
                self._partial.clear()
                self._skipping = False
            if piece and not piece.isspace():
                lines.append(piece)
        self._extend(rest, lines)
        return lines

    def _extend(self, piece: bytes, lines: list[bytes | Oversized]) -> None:
        if self._skipping:
            return
        self._partial += piece
        if len(self._partial) > self._limit:
            lines.append(Oversized(bytes(self._partial[:HEAD_BYTES])))
            self._partial.clear()
            self._skipping = True


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_decode = json.JSONDecoder(parse_constant=_refuse_constant).decode
# ASCII only: some JavaScript line readers also split at U+2028.
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


def decode(frame: bytes | str) -> Any:
    """Parse one frame. Raises ValueError for anything that is not JSON in UTF-8."""
    text = frame if isinstance(frame, str) else frame.decode()
    try:
        return _decode(text.removeprefix("\ufeff"))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def encode(message: object) -> bytes:
    """Serialise one frame. Raises ValueError for data that JSON cannot carry."""
    try:
        text = _encode(message)
        if "\\ud" in text:  # Rust clients such as Zed reject a frame that holds half an emoji
            text = _encode(json.loads(well_formed(json.dumps(message, ensure_ascii=False))))
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return text.encode()


def well_formed(text: str) -> str:
    """Join surrogate halves that belong together, and replace those that stand alone."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class EmojiJoiner:
    """Mends emoji that a JavaScript peer split between two chunks of a stream."""

    def __init__(self) -> None:
        self._half = ""

    def feed(self, chunk: str) -> str:
        if chunk.isascii() and not self._half:
            return chunk
        text, self._half = self._half + chunk, ""
        if "\ud800" <= text[-1] <= "\udbff":
            text, self._half = text[:-1], text[-1]
        return well_formed(text)
