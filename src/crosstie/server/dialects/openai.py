"""What OpenAI's two APIs have in common."""

from msgspec import Struct

from crosstie.acp import Json
from crosstie.acp.updates import text_block
from crosstie.errors import UsageError
from crosstie.server.dialects import parts
from crosstie.server.failures import Failure
from crosstie.server.model import ToolChoice

HOSTED_TOOL_ADVICE = " Only tools that the client runs can be offered; turn this one off."

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class Function(Struct):
    name: str
    description: str | None = None
    parameters: Json | None = None


def error_body(failure: Failure) -> Json:
    usual = "invalid_request_error" if failure.status < 500 else "server_error"
    kind = _ERROR_TYPES.get(failure.status, usual)
    return {
        "error": {"message": failure.message, "type": kind, "param": None, "code": failure.code}
    }


def block_of(part: Json) -> Json:
    match part:
        case {"type": "text" | "input_text" | "output_text", "text": str(text)}:
            return text_block(text)
        case {"type": "refusal", "refusal": str(text)}:
            return text_block(text)
        case {"type": "image_url" | "input_image", "image_url": str(url) | {"url": str(url)}}:
            return parts.image_from_url(url)
    raise parts.unsupported("Content", part, " Send text, or an image as a data URL.")


def choice_of(choice: str | Json | None, parallel_calls: bool | None) -> ToolChoice:
    parallel = parallel_calls is not False
    match choice:
        case None | "auto" | "required":
            return ToolChoice(required=choice == "required", parallel=parallel)
        case "none":
            return ToolChoice(allowed=frozenset())
        case {"allowed_tools": {"mode": mode, "tools": list(tools)}} | {
            "mode": mode,
            "tools": list(tools),
        }:
            allowed = frozenset(map(_chosen_name, tools))
            return ToolChoice(required=mode == "required", allowed=allowed, parallel=parallel)
    return ToolChoice(required=True, allowed=frozenset([_chosen_name(choice)]), parallel=parallel)


def schema_of(output_format: Json | None) -> Json | None:
    match output_format:
        case None | {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return {"type": "object"}
        case {"schema": dict(schema)} | {"json_schema": {"schema": dict(schema)}}:
            return schema
    raise parts.unsupported("An output format", output_format or {})


def _chosen_name(choice: object) -> str:
    match choice:
        case {"function": {"name": str(name)}} | {"name": str(name)}:
            return name
    raise UsageError("`tool_choice` must be auto, none or required, or name a function.")
