"""Bytes to JSON frames and back. No I/O."""

import json
import re
from typing import Any, NamedTuple, NoReturn

import msgspec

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


_decode_quickly = msgspec.json.Decoder().decode
_decode = json.JSONDecoder(parse_constant=_refuse_constant).decode
_encode = msgspec.json.Encoder().encode
# Some line readers also split at U+0085, U+2028 and U+2029, and terminals obey the C1 controls.
_UNSAFE_RAW = re.compile(rb"\xc2[\x80-\x9f]|\xe2\x80[\xa8\xa9]")


def decode(frame: bytes | str) -> Any:
    """Parse one frame. Raises ValueError for anything that is not JSON in UTF-8."""
    try:
        return _decode_quickly(frame)
    except (ValueError, RecursionError):
        # Only `json` takes the half emoji that JavaScript peers send.
        text = frame if isinstance(frame, str) else frame.decode()
    try:
        return _decode(text.removeprefix("\ufeff"))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def encode(message: object) -> bytes:
    """Serialise one frame. Raises ValueError for data that JSON cannot carry."""
    try:
        try:
            frame = _encode(message)
        except UnicodeEncodeError:  # Rust clients such as Zed reject a frame with half an emoji
            frame = _encode(json.loads(well_formed(json.dumps(message, ensure_ascii=False))))
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return frame if frame.isascii() else _UNSAFE_RAW.sub(_escaped, frame)


def _escaped(found: re.Match[bytes]) -> bytes:
    return b"\\u%04x" % ord(found[0].decode())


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
