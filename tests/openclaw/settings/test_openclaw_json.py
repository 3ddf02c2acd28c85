import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosstie.backend import GatewayOptions
from crosstie.errors import ConfigError
from crosstie.openclaw.settings import resolve_gateway
from tests.support.command import write


def resolve():
    return resolve_gateway(GatewayOptions())


def test_includes_merge_in_order_and_siblings_win(theirs, home):
    theirs("{gateway: {$include: ['parts/a.json5', 'b.json5'], port: 3}}")
    write(home / ".openclaw/parts/a.json5", "{port: 1, auth: {$include: 'auth.json5'}}")
    write(home / ".openclaw/parts/auth.json5", "{token: 'first', password: 'kept'}")
    write(home / ".openclaw/b.json5", "{port: 2, auth: {token: 'second'}}")
    target = resolve()
    assert (target.url, target.token, target.password) == ("ws://127.0.0.1:3", "second", "kept")


def test_an_include_at_the_top_counts_and_one_in_another_section_is_not_opened(theirs, home):
    theirs("{$include: 'all.json5', agents: {$include: 'missing.json5'}}")
    write(home / ".openclaw/all.json5", "{gateway: {port: 7}}")
    assert resolve().url == "ws://127.0.0.1:7"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing", "does not exist"),
        ("openclaw.json", "back to itself"),
        ("../outside", "OPENCLAW_INCLUDE_ROOTS"),
        ("link", "OPENCLAW_INCLUDE_ROOTS"),
        ("deep0", "10 levels"),
        ("wide0", "256 files"),
        (5, "must be a path"),
    ],
)
def test_a_wrong_include_is_named(theirs, home, name, cause):
    folder = theirs(json.dumps({"$include": name})).parent
    (folder / "link").symlink_to(write(home / "outside", "{}"))
    for depth in range(12):
        write(folder / f"deep{depth}", json.dumps({"$include": f"deep{depth + 1}"}))
    for depth in range(8):
        write(folder / f"wide{depth}", json.dumps({"$include": [f"wide{depth + 1}"] * 50}))
    write(folder / "wide8", "{}")
    with pytest.raises(ConfigError, match=cause):
        resolve()


def test_further_include_roots(theirs, home, monkeypatch):
    theirs("{gateway: {$include: '../shared/gateway'}}")
    write(home / "shared/gateway", "{port: 8}")
    monkeypatch.setenv("OPENCLAW_INCLUDE_ROOTS", "~/shared")
    assert resolve().url == "ws://127.0.0.1:8"


def test_a_variable_comes_from_the_process_then_dotenv_then_the_file(theirs, home, monkeypatch):
    theirs("{env: {vars: {T: 'inline'}}, gateway: {auth: {token: 'x-${T}-$${T}-${lower}'}}}")
    assert resolve().token == "x-inline-${T}-${lower}"
    write(home / ".openclaw/.env", "T=${HOME}")
    assert resolve().token == "x-${HOME}-${T}-${lower}"
    monkeypatch.setenv("T", "process")
    assert resolve().token == "x-process-${T}-${lower}"


def test_a_missing_variable_fails_closed(theirs):
    theirs(mode="local", auth={"token": "${NOT_SET}"}, remote={"token": "fallback"})
    with pytest.raises(ConfigError, match=r"gateway\.auth\.token in .* NOT_SET"):
        resolve()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{\n gateway: {\n  auth: {token: 'hunter22' oops}\n}}", "line 3"),
        ("{\n gateway: {\n  auth: {token: hunter22}\n}}", "line 3"),
        ("{\n gateway: {auth: {token: \u201chunter22\u201d}}\n}", "line 2 .* curly quotes"),
        ("[1]", "must hold an object"),
        ("{gateway: 'hunter22'}", "gateway in .* must hold keys"),
        ("[" * 100_000, "nested too deeply"),
        ("{a:" * 100_000, "nested too deeply"),
        (" " * (2 * 1024 * 1024 + 1), "larger than 2 MiB"),
    ],
    ids=range(8),
)
def test_a_broken_file_is_named_and_not_quoted(theirs, text, cause):
    theirs(text)
    with pytest.raises(ConfigError, match=cause) as caught:
        resolve()
    assert "hunter22" not in str(caught.value)


# `command` is left out, so that no example starts a program.
NAMES = st.sampled_from(
    [
        "gateway",
        "mode",
        "port",
        "auth",
        "token",
        "password",
        "remote",
        "url",
        "tlsFingerprint",
        "tls",
        "enabled",
        "certPath",
        "secrets",
        "providers",
        "defaults",
        "default",
        "source",
        "provider",
        "id",
        "path",
        "allowlist",
        "env",
        "vars",
        "file",
        "$include",
    ]
)
WORDS = st.sampled_from(["local", "remote", "wss://h", "ws://[", "${A}", "$A", "~", "/", "env"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | NAMES | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=8,
)
ODD_TEXT = st.text(st.sampled_from("ws:/[]@~${}A.\0\ud800 \n-0"), max_size=12)


def fields(*names, **known):
    return st.fixed_dictionaries({}, optional=dict.fromkeys(names, VALUES | ODD_TEXT) | known)


SECRET = VALUES | ODD_TEXT | fields("provider", "id", source=st.sampled_from(["env", "file"]))
CONFIGS = fields(
    "env",
    gateway=fields(
        "mode",
        "port",
        auth=fields("mode", token=SECRET, password=SECRET),
        remote=fields(
            "tlsFingerprint",
            url=VALUES | ODD_TEXT.map("ws://{}".format) | st.just("wss://h"),
            token=SECRET,
            edgeAuth=VALUES | fields(header=SECRET),
        ),
        tls=fields("certPath", enabled=st.booleans()),
    ),
    secrets=fields("defaults", providers=fields(default=fields("path", "mode", "source"))),
)


@given(config=CONFIGS)
def test_fuzz_any_settings_give_a_target_or_a_config_error(theirs, config):
    theirs(json.dumps(config))
    with contextlib.suppress(ConfigError):
        assert resolve().url.startswith(("ws://", "wss://"))


PIECES = [
    *"{}[]:,'\"\\\n\0",
    "gateway",
    "port",
    "1",
    "0x",
    "//",
    "/*",
    "*/",
    "\\u",
    "NaN",
    "\ufeff",
]


@given(content=st.binary() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_fuzz_any_bytes_give_a_target_or_a_config_error(theirs, home, content):
    theirs(content)
    write(home / ".openclaw/.env", b"OPENCLAW_GATEWAY_TOKEN=" + theirs(content).read_bytes())
    with contextlib.suppress(ConfigError):
        assert resolve().url.startswith("ws://127.0.0.1:")
