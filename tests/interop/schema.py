"""Checks recorded ACP traffic against the official JSON schema."""

import functools
import json

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from tests.interop.peers import CACHE

SCHEMA = CACHE / "gateway/node_modules/@agentclientprotocol/sdk/schema/v1/schema.json"


@functools.cache
def definitions():
    return json.loads(SCHEMA.read_text())["$defs"]


@functools.cache
def validator(method, is_response):
    names = [
        name
        for name, definition in definitions().items()
        if definition.get("x-method") == method and name.endswith("Response") == is_response
    ]
    (name,) = names if method else ["Error"]
    return Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": definitions()})


def assert_fits_schema(editor):
    """Every frame that the editor received must fit the definition for its own method."""
    asked = {
        f["id"]: f["method"]
        for way, f in editor.wire
        if way == "out" and {"id", "method"} <= set(f)
    }
    for frame in editor.received:
        if "method" in frame:
            check, value = validator(frame["method"], False), frame["params"]
        elif "error" in frame:
            check, value = validator("", False), frame["error"]
        else:
            check, value = validator(asked[frame["id"]], True), frame["result"]
        error = best_match(check.iter_errors(value))
        assert error is None, f"{error.message} in {json.dumps(frame)[:2000]}"
