"""What the manual says about the code, and about itself, is true."""

import json
import pkgutil
import re
import shlex
from pathlib import Path

import pytest

from crosstie.cli import COMMANDS, command_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
UNITS = {"": 1, "s": 1, "KiB": 2**10, "MiB": 2**20}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def test_each_limit_is_the_value_of_its_constant():
    page = (ROOT / "docs/limits.md").read_text()
    rows = re.findall(r"\| ([\d,]+) ?(\w*) \|.*\| `([\w.]+)` \|", page)
    assert len(rows) == page.count("` |\n")
    stated = {name: int(number.replace(",", "")) * UNITS[unit] for number, unit, name in rows}
    assert stated == {name: pkgutil.resolve_name(f"crosstie.{name}") for name in stated}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{name}#{anchor}"


@pytest.mark.parametrize("name", ["README.md", "docs/bridge.md"])
def test_the_commands_and_settings_that_are_shown_are_accepted(name):
    lines = "".join(blocks(ROOT / name, "sh")).splitlines()
    commands = [shlex.split(line, comments=True) for line in lines]
    commands = [words[1:] for words in commands if words and words[0].endswith("crosstie")]
    for settings in map(json.loads, blocks(ROOT / name, "json")):
        ((entry,),) = (section.values() for section in settings.values())
        commands.append([*entry["command"].split()[1:], *entry.get("args", [])])
    assert commands
    for words in commands:
        length = 2 if " ".join(words[:2]) in COMMANDS else 1
        assert command_parser(" ".join(words[:length])).parse_args(words[length:]).run
