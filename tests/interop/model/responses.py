"""OpenAI's Responses, streamed.

A tool inside a namespace is listed, and called, as `NAMESPACE.NAME`. A call whose arguments are a
string goes to a free-form tool, such as codex's `apply_patch`.
"""

import json
import uuid

from tests.interop.model import Request

USAGE = {
    "input_tokens": 1000,
    "input_tokens_details": {"cached_tokens": 0},
    "output_tokens": 100,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 1100,
}


def serves(path):
    return path.partition("?")[0].endswith("/responses")


def parse(path, body):
    messages = [("system", json.dumps(body.get("instructions")))]
    for item in body["input"]:
        role = item.get("role") or ("tool" if item["type"].endswith("_output") else "assistant")
        # The items of one response are one step of the script.
        if role == "assistant" == messages[-1][0]:
            messages[-1] = (role, messages[-1][1] + json.dumps(item))
        else:
            messages.append((role.replace("developer", "system"), json.dumps(item)))
    return Request(body, messages, list(tool_names(body.get("tools") or [])), True)


def tool_names(tools, prefix=""):
    for tool in tools:
        if tool["type"] == "namespace":
            yield from tool_names(tool["tools"], f"{tool['name']}.")
        else:
            yield prefix + tool.get("name", tool["type"])


def call_item(call):
    namespace, _, name = call.name.rpartition(".")
    item = {"call_id": call.id, "name": name} | ({"namespace": namespace} if namespace else {})
    if isinstance(call.arguments, str):
        return {"type": "custom_tool_call", "input": call.arguments, **item}
    return {"type": "function_call", "arguments": json.dumps(call.arguments), **item}


def respond(request, say, http):
    if say.status != 200:
        http.send_json({"error": {"message": say.text, "type": "scripted"}}, say.status)
        return
    response = {"id": f"resp_{uuid.uuid4().hex}", "model": request.body["model"], "output": []}

    def send(kind, **fields):
        http.send_event({"type": f"response.{kind}", **fields}, f"response.{kind}")

    def begin(item):
        item["id"] = f"item_{uuid.uuid4().hex}"
        place = {"output_index": len(response["output"])}
        response["output"].append(item)
        send("output_item.added", item=item, **place)
        return item, place | {"item_id": item["id"]}

    http.start_events()
    send("created", response=response)
    if say.thinking:
        item, place = begin({"type": "reasoning", "summary": []})
        send("reasoning_summary_text.delta", delta=say.thinking, summary_index=0, **place)
        item["summary"].append({"type": "summary_text", "text": say.thinking})
        send("output_item.done", item=item, **place)
    if say.text:
        item, place = begin({"type": "message", "role": "assistant", "content": []})
        text = ""
        for piece in say.pieces():
            text += piece
            send("output_text.delta", delta=piece, content_index=0, **place)
        item["content"].append({"type": "output_text", "text": text, "annotations": []})
        send("output_item.done", item=item, **place)
    for call in say.calls:
        item, place = begin(call_item(call))
        send("output_item.done", item=item, **place)
    response["usage"] = USAGE
    if say.cut_off:
        details = {"incomplete_details": {"reason": "max_output_tokens"}}
        send("incomplete", response={**response, "status": "incomplete", **details})
    else:
        send("completed", response={**response, "status": "completed"})
