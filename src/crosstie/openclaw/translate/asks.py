"""The Gateway's approvals and questions as ACP requests, and the answers back."""

from crosstie.acp import Json, updates
from crosstie.acp.values import as_object, as_objects, as_text, as_texts
from crosstie.openclaw.translate.cards import title

DENY = "deny"
ALLOW_ONCE = "allow-once"
SKIP = "skip"

_DECISIONS = {"allow_once": ALLOW_ONCE, "allow_always": "allow-always", "reject_once": DENY}


def approval_request(kind: str, request: Json, card_id: str) -> Json:
    """`kind` is exec or plugin. The title and input say what runs, whatever the card said."""
    if kind == "exec":
        subject = as_text(request.get("command")) or as_text(request.get("commandPreview"))
        shown = {key: request[key] for key in ("cwd", "host", "envKeys") if request.get(key)}
        call: Json = {"kind": "execute", "rawInput": {"command": subject, **shown}}
        notes = [request.get("warningText")]
    else:
        subject, call = as_text(request.get("title")), {}
        notes = [request.get("description"), request.get("detail")]
    call |= {"toolCallId": card_id, "name": kind, "title": title(kind, subject)}
    if content := [updates.tool_text(note) for note in map(as_text, notes) if note]:
        call["content"] = content
    allowed = [*(as_texts(request.get("allowedDecisions")) or [ALLOW_ONCE]), DENY]
    return updates.permission_request(call, *(o for o, d in _DECISIONS.items() if d in allowed))


def decision(params: Json, response: object) -> str:
    """Anything but a clear choice of what was offered is a denial."""
    chosen = updates.selected_option(response)
    offered = [option["optionId"] for option in params["options"]]
    return _DECISIONS[chosen] if chosen and chosen in offered else DENY


def question_text(question: Json) -> str:
    return as_text(question.get("question")) or as_text(question.get("header")) or "Your answer?"


def _choices(question: Json) -> dict[str, str]:
    return {
        label: as_text(option.get("description"))
        for option in as_objects(question.get("options"))
        if (label := as_text(option.get("label")))
    }


def form(questions: list[Json]) -> Json:
    """Params of `elicitation/create`. Fields go by position, as the agent makes up the ids."""
    fields: Json = {}
    required = []
    for index, question in enumerate(questions):
        name = f"answer{index + 1}"
        field: Json = {"type": "string", "title": question_text(question)}
        choices = [
            {"const": label, "title": label, **({"description": text} if text else {})}
            for label, text in _choices(question).items()
        ]
        if choices and question.get("multiSelect"):
            field |= {"type": "array", "items": {"anyOf": choices}}
        elif choices:
            field["oneOf"] = choices
        fields[name] = field
        if choices and question.get("isOther"):
            fields[f"{name}_other"] = {"type": "string", "title": "Or your own answer"}
        else:
            required.append(name)
    single = len(questions) == 1
    return {
        "mode": "form",
        "message": question_text(questions[0]) if single else "The agent has questions.",
        "requestedSchema": {"type": "object", "properties": fields, "required": required},
    }


def form_answers(questions: list[Json], response: object) -> Json | None:
    """None unless every question was answered."""
    if as_object(response).get("action") != "accept":
        return None
    content = as_object(as_object(response).get("content"))
    answers = {}
    for index, question in enumerate(questions):
        picked, own = (content.get(f"answer{index + 1}{end}") for end in ("", "_other"))
        given = [
            text for text in (*as_texts(picked), as_text(picked), as_text(own)) if text.strip()
        ]
        if not given:
            return None
        key = as_text(question.get("questionId"))
        answers[key] = given if question.get("multiSelect") else given[-1:]
    return answers


def choice_request(question: Json, card_id: str) -> Json | None:
    """For a client with no forms: the choices as permission options. None if there are none.

    No choice has an `allow` kind, or a client that approves everything would pick for the user.
    """
    choices = _choices(question)
    if not choices:
        return None
    options = [{"optionId": SKIP, "name": "Skip", "kind": "reject_once"}] + [
        {"optionId": f"choice{index}", "name": label, "kind": "reject_once"}
        for index, label in enumerate(choices)
    ]
    lines = [f"- {label}: {text}" for label, text in choices.items() if text]
    call = {
        "toolCallId": card_id,
        "name": "ask_user",
        "title": title("ask_user", question_text(question)),
        "content": [updates.tool_text("\n".join([question_text(question), *lines]))],
    }
    return {"toolCall": call, "options": options}


def chosen_label(params: Json, response: object) -> str | None:
    chosen = updates.selected_option(response)
    names = (option["name"] for option in params["options"][1:] if option["optionId"] == chosen)
    return next(names, None)
