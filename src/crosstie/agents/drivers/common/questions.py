"""An agent's questions to the user, put as ACP's elicitation forms."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from crosstie.acp import Json
from crosstie.acp.capabilities import may_ask
from crosstie.acp.values import as_object, as_objects, as_text, as_texts
from crosstie.agents.drivers.common.session import DriverSession
from crosstie.errors import CrosstieError

log = logging.getLogger(__name__)

ELICIT = "elicitation/create"


class Question(NamedTuple):
    text: str
    header: str
    options: list[Json]
    """Each has a `label`, and may have a `description`."""
    several: bool

    @classmethod
    def read(cls, question: Json) -> "Question":
        """claude and codex spell a question alike."""
        options = [o for o in as_objects(question.get("options")) if as_text(o.get("label"))]
        text, header = as_text(question.get("question")), as_text(question.get("header"))
        return cls(text, header, options, question.get("multiSelect") is True)


async def elicit(session: DriverSession, client: Json, params: Json) -> Json:
    """The user's `action` and `content`. A front that cannot show the request declines it."""
    if not may_ask(client, ELICIT, params):
        return {"action": "decline"}
    try:
        response = as_object(await session.ask(ELICIT, params))
    except CrosstieError as error:
        log.warning("A question could not be put: %s", error)
        return {"action": "decline"}
    if response.get("action") == "accept":
        return {"action": "accept", "content": as_object(response.get("content"))}
    return {"action": "decline" if response.get("action") == "decline" else "cancel"}


def server_request(message: object, schema: object, url: object, elicitation_id: object) -> Json:
    """The params for what an MCP server asks: to fill in a form, or to visit a page."""
    if as_text(url):
        mode = {"mode": "url", "url": url, "elicitationId": as_text(elicitation_id)}
        return {"message": as_text(message), **mode}
    return {"message": as_text(message), "mode": "form", "requestedSchema": as_object(schema)}


async def ask_questions(
    session: DriverSession, client: Json, call_id: str, questions: Sequence[Question]
) -> list[list[str]] | None:
    """The answers to each question; None if the user gave none."""
    response = await elicit(session, client, _form(call_id, questions))
    if response["action"] != "accept":
        return None
    answers = []
    for number, question in enumerate(questions, 1):
        chosen = response["content"].get(f"answer{number}")
        picked = as_texts([chosen] if isinstance(chosen, str) else chosen)
        own = as_text(response["content"].get(f"other{number}")).strip()
        answers.append([*(picked if question.several or not own else []), *filter(None, [own])])
    return answers


def _form(call_id: str, questions: Sequence[Question]) -> Json:
    fields: Json = {}
    for number, question in enumerate(questions, 1):
        field = {"type": "string", "title": question.header or question.text}
        fields[f"answer{number}"] = field | {"description": question.text} | _choices(question)
        if question.options:
            fields[f"other{number}"] = {"type": "string", "title": "Or your own answer"}
    return {
        "mode": "form",
        "toolCallId": call_id,
        "message": questions[0].text if len(questions) == 1 else "The agent has some questions.",
        "requestedSchema": {"type": "object", "properties": fields},
    }


def _choices(question: Question) -> Json:
    choices = [
        {"const": o["label"], "title": o["label"], "description": as_text(o.get("description"))}
        for o in question.options
    ]
    if not choices:
        return {}
    return (
        {"type": "array", "items": {"anyOf": choices}} if question.several else {"oneOf": choices}
    )
