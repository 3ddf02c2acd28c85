"""`crosstie acp` before the real Gateway, and a second client with which to look at its state."""

import contextlib
import os
import uuid

from crosstie.backend import GatewayOptions
from crosstie.openclaw.connection.operator import Operator
from tests.interop.gateway import TOKEN
from tests.interop.model import Call
from tests.interop.schema import assert_fits_schema
from tests.support.editor import start_editor


@contextlib.asynccontextmanager
async def bridge(gateway, *flags, **options):
    """`gateway` is anything with its URL, such as a relay before it."""
    env = {**os.environ, "OPENCLAW_GATEWAY_URL": gateway.url, "OPENCLAW_GATEWAY_TOKEN": TOKEN}
    async with start_editor(*flags, env=env, **options) as editor:
        yield editor
    assert_fits_schema(editor)
    assert "Traceback" not in editor.stderr


async def call(gateway, method, **params):
    operator = Operator(GatewayOptions(url=gateway.url, token=TOKEN))
    try:
        return await (await operator.connect()).call(method, params)
    finally:
        await operator.close()


def unique_key():
    return f"agent:main:test-{uuid.uuid4().hex[:12]}"


def wrapped(name, **arguments):
    """Most of a Gateway's tools are called through its tool `tool_call`."""
    return Call("tool_call", {"id": name, "args": arguments})


def set_option(editor, session, config_id, value):
    return editor.request(
        "session/set_config_option", sessionId=session, configId=config_id, value=value
    )
