"""A server in this process, on a real socket, and the clients that tests use on it."""

import contextlib
import functools
import json

import anthropic
import httpx2
import openai

from crosstie import bridge
from crosstie.server.settings import Settings
from crosstie.server.web.listener import listen, local_url, serving
from tests.server.process import KEY

CHAT, RESPONSES, MESSAGES = PATHS = ("/v1/chat/completions", "/v1/responses", "/v1/messages")
PNG = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAA"
    "DUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": CITY}}


TOOLS = {
    CHAT: WEATHER,
    RESPONSES: {"type": "function", "name": "weather", "parameters": CITY, "strict": False},
    MESSAGES: {"name": "weather", "input_schema": CITY},
}


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}


def result(call, content):
    return {"role": "tool", "tool_call_id": call["id"], "content": content}


def body_for(path, text="hi", **fields):
    conversation = {"input": text} if path == RESPONSES else {"messages": [user(text)]}
    return {"model": "claude", **conversation, **fields}


def events_of(response):
    lines = [line[6:] for line in response.text.split("\n") if line.startswith("data: ")]
    return [json.loads(line) for line in lines if line != "[DONE]"]


def error_of(response, status):
    """The message of an error that must have this status."""
    assert response.status_code == status, response.text
    return response.json()["error"]["message"]


class Clients:
    def __init__(self, url, model="claude"):
        self.url = url
        self.model = model
        headers = {"authorization": f"Bearer {KEY}"}
        self._connection = functools.partial(
            httpx2.AsyncClient, verify=False, trust_env=False, timeout=300
        )
        self.http = self._connection(base_url=url, headers=headers)
        self._for_sdks = self._connection()

    @functools.cached_property
    def openai(self):
        return openai.AsyncOpenAI(
            base_url=f"{self.url}/v1", api_key=KEY, max_retries=0, http_client=self._for_sdks
        )

    @functools.cached_property
    def anthropic(self):
        return anthropic.AsyncAnthropic(
            base_url=self.url, api_key=KEY, max_retries=0, http_client=self._for_sdks
        )

    async def post(self, *messages, **fields):
        messages = [user(each) if isinstance(each, str) else each for each in messages]
        return await self.http.post(
            CHAT, json={"model": self.model, "messages": messages, **fields}
        )

    async def chat(self, *messages, **fields):
        """The assistant's message, from a request that must succeed."""
        response = await self.post(*messages, **fields)
        assert response.status_code == 200, response.text
        return response.json()["choices"][0]["message"]

    def states(self):
        return [session.state for session in self.service.sessions() if session.state != "spare"]

    async def aclose(self):
        await self.http.aclose()
        await self._for_sdks.aclose()


@contextlib.asynccontextmanager
async def start_server(**settings):
    with listen("127.0.0.1", 0) as listener:
        clients = Clients(local_url(listener))
        try:
            async with serving(listener, Settings(**settings), KEY, bridge.serve) as service:
                clients.service, clients.finished = service, []
                service.observers.append(clients.finished.append)
                yield clients
        finally:
            await clients.aclose()
