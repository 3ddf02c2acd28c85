import re
import shlex

import pytest

from crosstie.cli import COMMANDS, command_parser
from tests.cli import reference


def test_the_page_matches_the_parsers():
    assert reference.PAGE.read_text() == reference.page(), "Run: python -m tests.cli.reference"


@pytest.mark.parametrize("parser", list(reference.parsers()), ids=lambda parser: parser.prog)
def test_every_help_has_an_example_that_parses(parser, home, monkeypatch):
    monkeypatch.setattr("os.path.isdir", lambda path: True)
    text = "\n".join(reference.split_epilog(parser)[1]).replace("\\\n", "")
    examples = re.findall(r"(?m)(?:^|\| )crosstie (.*)", text)
    assert examples
    assert text.splitlines()[0] in parser.format_help()
    for example in examples:
        words = shlex.split(re.split(r" [>|] ", example)[0], comments=True)
        length = 2 if " ".join(words[:2]) in COMMANDS else 1
        command_parser(" ".join(words[:length])).parse_args(words[length:])
