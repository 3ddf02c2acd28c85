import contextlib
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosstie.backend import GatewayOptions
from crosstie.config.document import read_config
from crosstie.config.keys import KEYS, checked_table, known_keys
from crosstie.config.paths import config_file
from crosstie.errors import ConfigError
from crosstie.openclaw.settings import resolve_gateway
from tests.support.command import SAVED, crosstie, write

FILE = """\
# Mine
[gateway.remote] # the box
url = "wss://box:1" # why

# My agent
[agents.x]
binary = "x"

# Fallbacks
[routes]
best = ["x"]
"""


def config(*words, **options):
    return crosstie("config", *words, **options)


def test_two_keys_reach_a_remote_gateway():
    assert config("set", "gateway.remote.url", "wss://box:1").status == 0
    result = config("set", "gateway.remote.token", "-", stdin=b"\xef\xbb\xbf0123456\r\n")
    assert "0123456" not in result.out + result.err
    target = resolve_gateway(GatewayOptions())
    assert (target.url, target.token) == ("wss://box:1", "0123456")
    assert config("path").out == f"{config_file()}\n"
    assert config_file().stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("key", "text", "value", "shown"),
    [
        ("gateway.port", " 4000", 4000, "4000"),
        ("gateway.mode", "Remote", "remote", "remote"),
        ("gateway.tls.enabled", "TRUE", True, "true"),
        ("gateway.remote.token", "12345", "12345", "***"),
        ("gateway.remote.password", '{a"#\\', '{a"#\\', "***"),
        ("gateway.auth.token", '{"source": "env", "id": "T"}', {"source": "env", "id": "T"}, None),
        ("routes.best", "claude/opus, codex", ["claude/opus", "codex"], '["claude/opus", "codex"]'),
        ('routes."gpt-4.1"', '["codex"]', ["codex"], '["codex"]'),
        ("agents.claude.spawn_args", '["-p", "a, b"]', ["-p", "a, b"], '["-p", "a, b"]'),
        ("agents.claude.env.DEBUG", "true", "true", "***"),
        ("agents.mine.binary", "7", "7", "7"),
    ],
)
def test_a_value_gets_the_type_of_its_key(key, text, value, shown):
    assert config("set", key, text).status == 0
    stored = read_config()
    while isinstance(stored, dict) and len(stored) == 1:
        (stored,) = stored.values()
    assert stored == value
    assert shown is None or config("get", key).out == f"{shown}\n"


@pytest.mark.parametrize(
    ("key", "text", "cause"),
    [
        ("gateway.url", "wss://box", "Did you mean gateway.remote.url?"),
        ("gateway.remote.url", "box:1", "not a Gateway URL"),
        ("gateway.remote.url.x", "1", "is a value"),
        ("gateway.remote", "wss://box", "is a table"),
        ("gateway.remote.token=hunter22", "x", "no `=`"),
        ("gateway.remote.token", " ", "is empty"),
        ("gateway.remote.token", "hunter22\nmore", "one line"),
        ("gateway.remote.token", "hunter22\udcff", "not UTF-8"),
        ("gateway.remote.token", '{ source = "env" }', "a reference such as"),
        ("gateway.remote.tlsFingerprint", "abc", "64 hex digits"),
        ("gateway.port", "70000", "from 1 to 65535"),
        ("routes.best", "[claude, codex]", "a list such as"),
        ("agents.x.spawn_args", "--json", "a list such as"),
        ("agents.x.binnary", "y", "did you mean binary"),
        ("agents.new.name", "New", "needs a binary"),
    ],
)
def test_a_mistake_changes_nothing(key, text, cause):
    write(config_file(), FILE)
    result = config("set", "--", key, text)
    assert result.status == 2
    assert cause in result.err
    assert "hunter22" not in result.err
    assert config_file().read_text() == FILE


@pytest.mark.parametrize(
    ("key", "text", "old", "new"),
    [
        ("gateway.remote.url", "wss://new:2", "box:1", "new:2"),
        ("gateway.remote.token", "t", "# why\n", '# why\ntoken = "t"\n'),
        ("agents.y.binary", "y", "# Fallbacks", '[agents.y]\nbinary = "y"\n\n# Fallbacks'),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_comments_stay_where_they_are(key, text, old, new, end):
    write(config_file(), FILE.replace("\n", end))
    assert config("set", key, text).status == 0
    assert config_file().read_bytes().decode() == FILE.replace(old, new).replace("\n", end)


def test_unset_keeps_the_next_tables_comment():
    write(config_file(), FILE)
    assert config("unset", "agents.x").status == 0
    assert "agents" not in read_config()
    assert "# Fallbacks\n[routes]" in config_file().read_text()


@pytest.mark.parametrize("key", ["gateway.port", "serve.port", "gateway.auth.token"])
def test_unset_undoes_set(key):
    write(config_file(), FILE)
    assert config("set", key, "5").status == config("unset", key).status == 0
    assert read_config() == tomllib.loads(FILE)
    assert config_file().read_text().count("# the box") == 1


def test_a_typo_can_be_unset_and_a_missing_key_is_told():
    write(config_file(), "[gateway]\nprot = 1\n")
    assert config("unset", "gateway.prot").status == 0
    assert config("unset", "gateway.prot").status == 2
    assert config("unset", "gateway.port").status == 0
    assert config("get", "gateway.port")[:2] == (1, "")


def test_a_broken_agent_can_be_mended_in_steps():
    write(config_file(), "[agents.x]\nbad = 1\n")
    assert config("set", "agents.x.binary", "x").status == 0
    assert config("unset", "agents.x.bad").status == 0
    assert config("unset", "agents.x.binary").status == 0


def test_get_prints_a_table_as_the_keys_that_set_takes():
    write(config_file(), FILE + '"gpt-4.1" = [{ a = 1 }]')
    assert config("get", "routes").out == 'routes.best = ["x"]\nroutes."gpt-4.1" = [{a = 1}]\n'


def test_get_shows_no_secret():
    write(
        config_file(),
        "[gateway.remote]\nurl = 'wss://me:hunter/22@box?token=hunter22'\nToken = 'hunter22'\n"
        "[agents.x]\nspawn_args = ['--api-key', 'hunter22', '--token=hunter22', '--json']\n"
        "env = { ANYTHING = 'hunter22' }\n",
    )
    for key in ([], ["gateway"], ["gateway.remote.url"], ["agents.x.env.ANYTHING"]):
        result = config("get", *key)
        assert "***" in result.out
        assert "hunter" not in result.out
    assert tomllib.loads(config("get").out)["agents"]["x"]["spawn_args"][-1] == "--json"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("", "unencrypted"),
        ("[gateway]\nmode = 'local'\n", "not used while gateway.mode is local"),
    ],
)
def test_a_url_that_will_not_be_used_gets_advice(text, advice):
    write(config_file(), text)
    assert advice in config("set", "gateway.remote.url", "ws://box.example").err


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_file_is_edited_however_it_was_saved(save):
    write(config_file(), save(FILE))
    assert config("set", "routes.other", "y").status == 0
    assert read_config() == tomllib.loads(FILE + 'other = ["y"]')


@pytest.mark.parametrize(
    "text", ["a." * 900_000 + "a = 1", "a = " + "[" * 33 + "]" * 33], ids=["key", "list"]
)
def test_a_file_that_is_nested_too_deeply_is_refused(text):
    write(config_file(), text)
    assert config("get").status == config("set", "serve.port", "1").status == 1
    assert "nested too deeply" in config("get").err


def test_a_file_that_does_not_parse_is_left_alone():
    write(config_file(), '[serve]\nworkspace = "C:\\Users\\me"\n')
    result = config("set", "serve.port", "1")
    assert result.status == 1
    assert "line 2" in result.err and "single quotes" in result.err
    assert "port" not in config_file().read_text()


LAYOUTS = [
    "",
    FILE,
    "gateway.remote.url = 'wss://box' # dotted\nserve.port = 1\n[routes]\na = ['x']\n",
    "gateway = { remote = { url = 'wss://box' } } # inline\n",
    "[gateway.auth]\ntoken = 'a'\n[serve]\nport = 1\n# scattered\n[gateway.remote]\ntoken = 'b'\n",
    "[gateway]\nremote.url = 'wss://box'\n# mixed\n[gateway.auth]\ntoken = '''\n# no comment'''",
]
CHANGES = {
    "gateway.port": 5,
    "gateway.remote.url": "wss://new",
    "gateway.remote.token": "t",
    "gateway.auth.token": "u",
    "gateway.tls.certPath": "c",
    "serve.port": 6,
    "serve.host": "h",
}


def leaves(table, prefix=""):
    found = {}
    for name, value in table.items():
        is_table = isinstance(value, dict)
        found |= leaves(value, f"{prefix}{name}.") if is_table else {prefix + name: value}
    return found


@given(
    layout=st.sampled_from(LAYOUTS),
    steps=st.lists(st.tuples(st.booleans(), st.sampled_from(sorted(CHANGES))), max_size=5),
)
def test_fuzz_each_edit_changes_its_key_and_no_other(layout, steps):
    write(config_file(), layout)
    expected = leaves(tomllib.loads(layout))
    for is_set, key in steps:
        result = config("set", key, CHANGES[key]) if is_set else config("unset", key)
        assert result.status == 0, result.err
        expected.pop(key, None)
        expected |= {key: CHANGES[key]} if is_set else {}
        assert leaves(read_config()) == expected
    for comment in ("# Mine", "# My agent", "# Fallbacks", "# scattered", "# mixed", "# inline"):
        assert config_file().read_text().count(comment) == layout.count(comment)


NAMES = sorted({name for key in known_keys() for name in key})
PIECES = st.sampled_from([*NAMES, *"[]{}=.,#'\"\\\n ", " = ", "1", "nan", "2026-01-01", "\r", "é"])
SOUP = st.lists(PIECES, max_size=14).map("".join)


@given(
    content=st.binary(max_size=40) | SOUP | st.sampled_from(LAYOUTS),
    key=SOUP | st.sampled_from([".".join(key).replace("*", "x") for key in known_keys()]),
    value=SOUP | st.text(max_size=10),
)
def test_fuzz_any_file_key_and_value(content, key, value):
    before = write(config_file(), content).read_bytes()
    for name in KEYS:
        with contextlib.suppress(ConfigError):
            checked_table(read_config(), name)
    config("get")
    if config("set", "--", key, value).status == 0:
        assert config("get", "--", key).status == config("unset", "--", key).status == 0
    else:
        assert config_file().read_bytes() == before
