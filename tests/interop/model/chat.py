"""OpenAI's Chat Completions."""

import json

from tests.interop.model import Request

USAGE = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}


def serves(path):
    return path.partition("?")[0].endswith("/chat/completions")


def parse(path, body):
    messages = [(m["role"], json.dumps(m.get("content"))) for m in body["messages"]]
    tools = [tool["function"]["name"] for tool in body.get("tools") or []]
    return Request(body, messages, tools, bool(body.get("stream")))


def respond(request, say, http):
    if say.status != 200:
        http.send_json({"error": {"message": say.text, "type": "scripted"}}, say.status)
        return
    head = {"id": "chatcmpl-1", "created": 1, "model": request.body.get("model")}
    finish = "tool_calls" if say.calls else "length" if say.cut_off else "stop"
    calls = [
        {
            "index": index,
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
        }
        for index, call in enumerate(say.calls)
    ]
    if not request.stream:
        message = {"role": "assistant", "content": "".join(say.pieces())}
        message |= {"tool_calls": calls} if calls else {}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        http.send_json({**head, "object": "chat.completion", "choices": [choice], "usage": USAGE})
        return

    def send(delta, finish_reason=None, **extra):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        http.send_event({**head, "object": "chat.completion.chunk", "choices": [choice], **extra})

    http.start_events()
    send({"role": "assistant"})
    if say.thinking:
        send({"reasoning_content": say.thinking})
    for piece in say.pieces():
        send({"content": piece})
    for call in calls:
        send({"tool_calls": [call]})
    send({}, finish, usage=USAGE)
    http.send_event("[DONE]")
