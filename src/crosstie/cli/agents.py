"""`crosstie agents`: lists the agents, and adds or removes the user's own."""

import argparse
import dataclasses
import json
import os
from collections.abc import Sequence
from typing import Any

from crosstie import catalog
from crosstie.agents.builtin import AGENTS
from crosstie.agents.custom import DRIVERS, custom_spec
from crosstie.agents.detect import AgentInfo
from crosstie.cli import EXIT_FAILURE, printable, say
from crosstie.config.document import edit_config, read_config
from crosstie.config.paths import config_file
from crosstie.errors import ConfigError, NotFoundError, UsageError

_TEXT_OPTIONS = (
    ("binary", "FILE", "the program's name or path"),
    ("name", "TEXT", "the name to show"),
    ("provider_alias", "ALIAS", "a second id"),
    ("version_command", "COMMAND", "prints its version; runs with no shell"),
    ("ready_pattern", "REGEX", "for lines: what it prints when it is ready for a prompt"),
    ("extends", "ID", "start from the settings of this built-in agent"),
    ("url", "URL", "a remote ACP agent, in place of a program"),
    ("token_file", "FILE", "holds the remote agent's key"),
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print every agent as JSON")
    parser.add_argument("--refresh", action="store_true", help="forget the remembered versions")
    parser.epilog = "examples:\n  crosstie agents\n  crosstie agents --json --refresh"
    actions = parser.add_subparsers(dest="action", metavar="ACTION")

    def action(name: str, summary: str, *examples: str) -> argparse.ArgumentParser:
        lines = "".join(f"\n  crosstie agents {name} {words}" for words in examples)
        command = actions.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example{'s' * (len(examples) > 1)}:{lines}",
            formatter_class=parser.formatter_class,
            allow_abbrev=False,
        )
        command.add_argument("id", metavar="ID", help="the agent's id")
        return command

    add = action(
        "add",
        "add an agent to config.toml, or change fields of a built-in one",
        "my-cli --binary mycli --arg=--format --arg=json",
        "my-acp --binary my-agent --driver acp --arg=acp",
        "claude --unset-env ANTHROPIC_API_KEY",
        "build-box --url wss://build-box:8787/acp/claude --token-file ~/build-box.key",
    ).add_argument
    for name, metavar, text in _TEXT_OPTIONS:
        add(f"--{name.replace('_', '-')}", metavar=metavar, help=text)
    add("--driver", type=str.lower, choices=DRIVERS, help="its protocol (default: lines)")
    add(
        "--arg",
        dest="spawn_args",
        metavar="ARG",
        action="append",
        help="one argument; repeat it, and write --arg=-x for one that starts with a dash",
    )
    add("--env", metavar="VAR=VALUE", action="append", help="a variable that it gets; repeat it")
    add("--unset-env", metavar="VAR", action="append", help="a variable that it does not inherit")
    add("--replace", action="store_true", help="replace the entry if there is one")
    action("remove", "remove an agent's entry from config.toml", "my-cli")


def run(arguments: argparse.Namespace) -> int:
    if arguments.action == "add":
        _add(arguments)
    elif arguments.action == "remove":
        _remove(arguments.id.strip().lower())
    else:
        return _list(as_json=arguments.json, refresh=arguments.refresh)
    return 0


def _list(*, as_json: bool, refresh: bool) -> int:
    agents = catalog.refresh_agent_cache() if refresh else catalog.detect_installed_agents()
    if as_json:
        print(json.dumps([dataclasses.asdict(agent) for agent in agents], indent=2))
    else:
        print(_table(agents))
        if not any(agent.installed for agent in agents):
            say('No agent is installed. To try Crosstie: crosstie run --agent demo "help"')
    try:
        catalog.check_agents_config()
    except ConfigError:
        return EXIT_FAILURE  # listing them has named each wrong entry
    return 0


def _table(agents: Sequence[AgentInfo]) -> str:
    rows: list[Sequence[str]] = [("ID", "NAME", "STATUS", "VERSION", "WHERE")]
    for agent in sorted(agents, key=lambda agent: not agent.installed):
        status, where = "not installed", agent.binary
        if agent.installed:
            report = catalog.inspect_agent(agent.id, thorough=False)
            status = "installed" if report.path else "remote" if report.url else "configured"
            where = report.path or report.url or "its Gateway"
        cells = (agent.id, agent.name, status, agent.version or "-", where)
        rows.append([printable(cell).expandtabs(1).replace("\n", " ") for cell in cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _add(arguments: argparse.Namespace) -> None:
    agent_id, entry = arguments.id.strip().lower(), _entry(arguments)
    if not entry:
        raise UsageError(f"Say what {agent_id} is, with --binary or --url. See --help.")
    try:
        custom_spec(agent_id, entry)
    except ConfigError as error:
        raise UsageError(str(error)) from None
    from crosstie.config.changes import set_value, unset_value

    with edit_config() as document:
        written = _spellings(document.unwrap(), agent_id)
        if written and not arguments.replace:
            raise UsageError(
                f"{agent_id} has an entry already. Add --replace, or change one field with"
                f" `crosstie config set agents.{agent_id}.KEY VALUE`."
            )
        for name in written:
            unset_value(document, ("agents", name))
        for key, value in entry.items():
            set_value(document, ("agents", agent_id, key), value)
    say(f"Saved {agent_id} in {config_file()}.")
    problem = catalog.inspect_agent(agent_id).problem
    say(str(problem) if problem else f'Try it: crosstie run --agent {agent_id} "Hello"')


def _entry(arguments: argparse.Namespace) -> dict[str, Any]:
    names = (*(option[0] for option in _TEXT_OPTIONS), "driver", "spawn_args", "env", "unset_env")
    entry = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    if "env" in entry:
        if not all("=" in pair for pair in entry["env"]):
            raise UsageError("--env takes VAR=VALUE.")
        entry["env"] = dict(pair.split("=", 1) for pair in entry["env"])
    # The agent will be started from other folders.
    for name in ("binary", "token_file"):
        if name in entry and (name == "token_file" or os.path.dirname(entry[name])):
            entry[name] = os.path.abspath(os.path.expanduser(entry[name]))
    return {"protocol": "http", **entry} if "url" in entry else entry


def _remove(agent_id: str) -> None:
    if not _spellings(read_config(), agent_id):
        built_in = " It is built in." if agent_id in AGENTS else ""
        raise NotFoundError(f"{agent_id} has no entry in {config_file()}.{built_in}")
    from crosstie.config.changes import unset_value

    with edit_config() as document:
        for name in _spellings(document.unwrap(), agent_id):
            unset_value(document, ("agents", name))
    rest = " Its built-in settings apply again." if agent_id in AGENTS else ""
    say(f"Removed {agent_id} from {config_file()}.{rest}")


def _spellings(config: dict[str, Any], agent_id: str) -> list[str]:
    """The keys under which the file holds this agent."""
    table = config.get("agents")
    return [k for k in table if k.strip().lower() == agent_id] if isinstance(table, dict) else []
