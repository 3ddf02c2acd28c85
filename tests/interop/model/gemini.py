"""Google's generateContent."""

import json

from tests.interop.model import Request

USAGE = {"promptTokenCount": 1000, "candidatesTokenCount": 100, "totalTokenCount": 1100}


def serves(path):
    return "generatecontent" in path.lower()


def parse(path, body):
    messages = [("system", json.dumps(body.get("systemInstruction")))]
    for content in body["contents"]:
        if content.get("role") == "model":
            messages.append(("assistant", json.dumps(content["parts"])))
        else:
            roles = ("tool" if "functionResponse" in part else "user" for part in content["parts"])
            messages += zip(roles, map(json.dumps, content["parts"]), strict=True)
    groups = [group.get("functionDeclarations") or [] for group in body.get("tools") or []]
    tools = [tool["name"] for group in groups for tool in group]
    model = path.partition("/models/")[2].partition(":")[0]
    return Request({**body, "model": model}, messages, tools, ":stream" in path)


def respond(request, say, http):
    if say.status != 200:
        http.send_json({"error": {"code": say.status, "message": say.text}}, say.status)
        return
    calls = [{"functionCall": {"name": call.name, "args": call.arguments}} for call in say.calls]

    def chunk(parts):
        return {"candidates": [{"index": 0, "content": {"role": "model", "parts": parts}}]}

    def last_chunk(parts):
        body = chunk(parts)
        body["candidates"][0]["finishReason"] = "MAX_TOKENS" if say.cut_off else "STOP"
        return body | {"usageMetadata": USAGE}

    if not request.stream:
        http.send_json(last_chunk([{"text": "".join(say.pieces())}, *calls]))
        return
    http.start_events()
    if say.thinking:
        http.send_event(chunk([{"text": say.thinking, "thought": True}]))
    for piece in say.pieces():
        http.send_event(chunk([{"text": piece}]))
    http.send_event(last_chunk(calls or [{"text": ""}]))
