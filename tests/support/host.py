"""A `Host` that records what a back end sends."""

import asyncio

from crosstie.acp import updates


def choose(kind):
    """Answers a permission request with the first option of that kind."""

    def answer(params):
        option = next(option for option in params["options"] if option["kind"] == kind)
        return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}

    return answer


async def until(condition, timeout=60):
    async with asyncio.timeout(timeout):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


class Recording:
    """Views of a list of updates."""

    updates: list

    def of_kind(self, kind):
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    @property
    def text(self):
        return "".join(updates.chunk_text(update) for update in self.updates)

    @property
    def thoughts(self):
        return "".join(updates.chunk_text(update, updates.THOUGHT) for update in self.updates)

    @property
    def cards(self):
        """Each tool call as a client shows it, after all its updates."""
        cards = {}
        for update in self.updates:
            if update["sessionUpdate"] == "tool_call":
                assert update["toolCallId"] not in cards, "a second card for one call"
                cards[update["toolCallId"]] = dict(update)
            elif update["sessionUpdate"] == "tool_call_update":
                cards[update["toolCallId"]].update(update)
        return list(cards.values())


class RecordingHost(Recording):
    """`answers` maps a client method to a function, plain or async, of its params."""

    def __init__(self, answers=None):
        self.updates = []
        self.requests = []
        self.answers = {"session/request_permission": choose("reject_once"), **(answers or {})}

    async def update(self, update):
        self.updates.append(update)

    async def request(self, method, params):
        self.requests.append((method, params))
        answer = self.answers[method](params)
        return await answer if asyncio.iscoroutine(answer) else answer
