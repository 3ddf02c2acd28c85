"""Anthropic's Messages."""

import json
import uuid

from tests.interop.model import Request

USAGE = {"input_tokens": 1000, "output_tokens": 100}
ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}


def serves(path):
    return path.partition("?")[0].endswith("/messages")


def parse(path, body):
    messages = [("system", json.dumps(body.get("system")))]
    for message in body["messages"]:
        content = message["content"]
        if message["role"] == "user" and isinstance(content, list):
            roles = ("tool" if block["type"] == "tool_result" else "user" for block in content)
            messages += zip(roles, map(json.dumps, content), strict=True)
        else:
            messages.append((message["role"], json.dumps(content)))
    tools = [tool["name"] for tool in body.get("tools") or []]
    return Request(body, messages, tools, bool(body.get("stream")))


def respond(request, say, http):
    if say.status != 200:
        error = {"type": ERROR_TYPES.get(say.status, "api_error"), "message": say.text}
        http.send_json({"type": "error", "error": error}, say.status)
        return
    head = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    head["model"] = request.body["model"]
    stop = "tool_use" if say.calls else "max_tokens" if say.cut_off else "end_turn"
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in say.calls
    ]
    if not request.stream:
        content = [{"type": "text", "text": "".join(say.pieces())}] if say.text else []
        http.send_json({**head, "content": content + calls, "stop_reason": stop, "usage": USAGE})
        return

    def send(kind, **fields):
        http.send_event({"type": kind, **fields}, kind)

    blocks = []
    if say.thinking:
        deltas = [
            {"type": "thinking_delta", "thinking": say.thinking},
            {"type": "signature_delta", "signature": "c2lnbmVk"},
        ]
        blocks.append(({"type": "thinking", "thinking": ""}, deltas))
    if say.text:
        deltas = ({"type": "text_delta", "text": piece} for piece in say.pieces())
        blocks.append(({"type": "text", "text": ""}, deltas))
    for call in calls:
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(call["input"])}]
        blocks.append(({**call, "input": {}}, deltas))

    http.start_events()
    send("message_start", message={**head, "content": [], "usage": USAGE | {"output_tokens": 1}})
    for index, (block, deltas) in enumerate(blocks):
        send("content_block_start", index=index, content_block=block)
        for delta in deltas:
            send("content_block_delta", index=index, delta=delta)
        send("content_block_stop", index=index)
    send("message_delta", delta={"stop_reason": stop, "stop_sequence": None}, usage=USAGE)
    send("message_stop")
