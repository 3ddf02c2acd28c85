"""ACP's config options, and the user's own choices among an agent's flags. No I/O."""

from collections.abc import Iterable, Iterator

from crosstie.acp import Json
from crosstie.acp.values import as_objects, as_text
from crosstie.errors import UsageError


def choice(value: str, name: object = None, description: object = None) -> Json:
    details = {"description": description} if as_text(description) else {}
    return {"value": value, "name": as_text(name) or value, **details}


def select(config_id: str, name: str, category: str, current: str, choices: Iterable[Json]) -> Json:
    """A list to choose from, which always holds the current value."""
    listed = list(choices)
    if all(entry["value"] != current for entry in listed):
        listed.append(choice(current))
    head = {"id": config_id, "name": name, "category": category, "type": "select"}
    return {**head, "currentValue": current, "options": listed}


def _modes_of(option: Json) -> Json:
    """The option of the category `mode` in the older form, which many clients still read."""
    available = [
        {"id" if key == "value" else key: item for key, item in entry.items()}
        for entry in option["options"]
    ]
    return {"currentModeId": option["currentValue"], "availableModes": available}


def choices_of(option: Json) -> Iterator[Json]:
    for entry in as_objects(option.get("options")):
        yield from as_objects(entry.get("options")) if "group" in entry else [entry]


def find_value(option: Json, wanted: str) -> str:
    """The value that a user means by `wanted`: itself, a display name, or a model without its
    provider. What is not listed is left to the agent to judge."""
    entries = [(as_text(c.get("value")), as_text(c.get("name"))) for c in choices_of(option)]
    if not wanted or any(value == wanted for value, _ in entries):
        return wanted
    alike = {
        value
        for value, name in entries
        if wanted.lower() in (value.lower(), name.lower(), value.lower().partition("/")[2])
    }
    return alike.pop() if len(alike) == 1 else wanted


def has_flag(args: Iterable[str], *flags: str) -> bool:
    return any(arg.partition("=")[0] in flags for arg in args)


def describe(options: list[Json]) -> Json:
    """The reply to opening a session."""
    mode = next((option for option in options if option["id"] == "mode"), None)
    return {"configOptions": options} | ({"modes": _modes_of(mode)} if mode else {})


def checked_value(options: Iterable[Json], config_id: str, value: str | bool) -> str:
    """Raises UsageError for what is not on offer. Any model may be named, listed or not."""
    by_id = {option["id"]: option for option in options}
    if config_id not in by_id:
        raise UsageError(f"There is no option {config_id!r}; choose from {', '.join(by_id)}.")
    found = find_value(by_id[config_id], value.strip()) if isinstance(value, str) else ""
    offered = [entry["value"] for entry in choices_of(by_id[config_id])]
    if found not in offered and not (found and config_id == "model"):
        raise UsageError(f"{value!r} is no {config_id}; choose from {', '.join(offered)}.")
    return found
