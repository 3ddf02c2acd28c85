"""JSON bodies in and out, within limits."""

import asyncio
import math
from collections.abc import Mapping
from typing import Any

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope

from crosstie.acp import Json, frames
from crosstie.errors import UsageError
from crosstie.server.dialects import messages, openai
from crosstie.server.failures import Failure, HttpError, failure_of

MAX_BODY_BYTES = 32 * 1024 * 1024
MAX_DEPTH = 100  # of nested arrays and objects
BODY_SECONDS = 120


async def read_body(request: Request) -> bytes:
    too_large = HttpError(
        413, "request_too_large", f"The body is over the limit of {MAX_BODY_BYTES >> 20} MiB."
    )
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise HttpError(415, "unsupported_encoding", "Send the body without compression.")
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for piece in request.stream():
                body += piece
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
    except TimeoutError:
        raise HttpError(408, "timeout", f"The body took over {BODY_SECONDS} s to arrive.") from None
    return bytes(body)


def parse_object(body: bytes) -> Json:
    """A JSON object that can be written out again. Raises UsageError."""
    try:
        data = frames.decode(body)
    except ValueError as error:
        raise UsageError(f"The body is not valid JSON: {error}.") from error
    if not isinstance(data, dict):
        raise UsageError("The body must be a JSON object.")
    level: list[Any] = [data]
    for _ in range(MAX_DEPTH):
        values = [v for item in level for v in (item.values() if type(item) is dict else item)]
        if math.inf in values or -math.inf in values:
            raise UsageError("The body holds a number that is too large.")
        if not (level := [value for value in values if type(value) in (dict, list)]):
            return data
    raise UsageError(f"The body is nested more than {MAX_DEPTH} levels deep.")


async def disconnection(receive: Receive) -> None:
    """Return once the client has left. The body must have been read."""
    while (await receive())["type"] != "http.disconnect":
        pass


def json_response(
    data: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(frames.encode(data), status, headers, "application/json")


def error_response(scope: Scope, error: Exception | Failure) -> Response:
    """The error in the shape of the API that the client speaks."""
    failure = error if isinstance(error, Failure) else failure_of(error)
    is_anthropic = scope["path"].startswith("/v1/messages") or (
        "anthropic-version" in Headers(scope=scope)
        and not scope["path"].startswith(("/v1/chat", "/v1/responses"))
    )
    body = (messages if is_anthropic else openai).error_body(failure)
    return json_response(body, failure.status, failure.headers)
