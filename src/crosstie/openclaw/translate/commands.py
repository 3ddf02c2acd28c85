"""The Gateway's slash commands as ACP's list of them."""

from crosstie.acp import Json
from crosstie.acp.values import as_objects, as_text, as_texts


def commands_update(reply: Json) -> Json:
    commands: dict[str, Json] = {}
    for row in as_objects(reply.get("commands")):
        # `name` can be the spelling of a chat service's menu; a message needs the typed one.
        typed = [alias.removeprefix("/") for alias in as_texts(row.get("textAliases"))]
        own = as_text(row.get("name"))
        if name := own if own in typed or not typed else typed[0]:
            hint = " ".join(as_text(arg.get("name")) for arg in as_objects(row.get("args")))
            takes = {"input": {"hint": hint or "arguments"}} if row.get("acceptsArgs") else {}
            about = {"name": name, "description": as_text(row.get("description"))}
            commands.setdefault(name, about | takes)
    return {
        "sessionUpdate": "available_commands_update",
        "availableCommands": list(commands.values()),
    }
