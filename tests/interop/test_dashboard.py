"""The dashboard of a real `crosstie serve`, in real Chromium."""

import json
import re
import subprocess
import sys

import pytest
from playwright.async_api import expect

from tests.interop import peers
from tests.interop.browser import open_page
from tests.server.process import KEY, ServerProcess, toml_table
from tests.support import scripted_agent

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def scripted(agent_id, *flags, **entry):
    binary, *arguments = scripted_agent.COMMAND
    entry = {"driver": "acp", "binary": binary, "spawn_args": [*arguments, *flags], **entry}
    return toml_table(f"agents.{agent_id}", entry)


@pytest.fixture
def server(home):
    config = scripted("scripted") + scripted("locked", "--locked", name=MARKUP)
    config += scripted("broken", "--crash") + toml_table("routes", {'"it\'s"': ["echo"]})
    with ServerProcess(home, config=config) as server:
        yield server
    assert "Traceback" not in server.log


@pytest.fixture
async def page(server, home):
    async with open_page(home, permissions=["clipboard-read", "clipboard-write"]) as page:
        await page.goto(f"{server.url}/#key={KEY}")
        await expect(row(page, "Agents", "echo")).to_contain_text("Logged in")
        await expect(page.get_by_role("button", name="Refresh")).to_be_enabled()
        yield page
        assert page.faults == []
        assert all(url.startswith(f"{server.url}/") for url in page.urls)
        assert not any(KEY in url.partition("#")[0] for url in page.urls)


def row(page, panel, text):
    return page.get_by_role("region", name=panel).locator("tbody tr", has_text=text)


async def send(page, model, prompt):
    await expect(page.get_by_role("button", name="Send")).to_be_visible()
    await page.get_by_label("Model").select_option(model)
    await page.get_by_label("Prompt").fill(prompt)
    await page.get_by_label("Prompt").press("Enter")


async def tab_to(page, target):
    for _ in range(20):
        await page.keyboard.press("Tab")
        if await target.evaluate("node => node === document.activeElement"):
            return await expect(target).to_have_css("outline-style", "solid")
    pytest.fail(f"Tab never reaches {target}")


async def test_the_key_leaves_the_address_bar_and_is_asked_for_where_it_is_missing(page, server):
    assert page.url == f"{server.url}/"
    await page.reload()
    await expect(row(page, "Agents", "echo")).to_be_visible()
    assert KEY not in await page.content()

    await page.evaluate("sessionStorage.clear()")
    await page.reload()
    await expect(page.get_by_label("API key")).to_be_focused()
    assert "echo" not in await page.content()
    for wrong in ("wrong", "🦊"):
        await page.keyboard.type(f"{wrong}\n")
        await expect(page.get_by_role("alert")).to_contain_text("does not accept that key")
    await page.keyboard.type(f" {KEY} \n")
    await expect(row(page, "Agents", "echo")).to_be_visible()

    server.process.terminate()
    await expect(page.get_by_role("banner")).to_contain_text("The server does not answer")


async def test_agents_show_their_login_and_a_refresh_finds_a_new_one(page, server):
    await expect(row(page, "Agents", "locked")).to_contain_text("Not logged in")
    await expect(row(page, "Agents", "broken")).to_contain_text(
        re.compile("Failing.*no licence", re.S)
    )
    await page.get_by_text("more are not installed").click()
    await expect(page.get_by_text("zcode")).to_be_visible()
    with open(f"{server.env['CROSSTIE_HOME']}/config.toml", "a") as config:
        config.write(scripted("newcomer", version_command=f"{sys.executable} --version"))
    await page.get_by_role("button", name="Refresh").click()
    await expect(row(page, "Agents", "newcomer")).to_contain_text(sys.version.split()[0])
    await expect(row(page, "Agents", "newcomer")).to_contain_text("Logged in")


async def test_the_playground_streams_remembers_stops_and_is_plotted(page):
    chat, answers = page.get_by_role("log"), page.locator(".answer")
    await send(page, "echo", "Grüße 🦊")
    await expect(chat).to_contain_text("echo · first token")
    await send(page, "echo", "{recall}")
    await expect(answers.last).to_have_text("Grüße 🦊\n{recall}")

    await send(page, "echo", "{sleep 600}")
    await expect(answers.last).to_have_text("Wait.")
    await page.keyboard.press("Escape")
    await expect(chat).to_contain_text("Stopped")
    await expect(row(page, "Recent requests", "Left")).to_have_count(1)
    await expect(page.get_by_role("img", name="first token").locator("circle")).to_have_count(3)

    await page.get_by_role("button", name="New chat").click()
    await send(page, "echo", "{recall}")
    await expect(answers).to_have_text(["{recall}"])
    await send(page, "echo", "{stream 10000 100}")
    await expect(page.get_by_text("echo · first token")).to_have_count(2)
    assert await answers.last.evaluate("node => node.textContent.length") == 1_000_000
    await expect(page.locator(".note").last).to_be_in_viewport()

    await send(page, "locked", "Try me")
    await expect(chat.locator(".problem")).to_contain_text("not logged in")
    await expect(page.get_by_label("Prompt")).to_have_value("Try me")


async def test_a_whole_visit_works_by_keyboard_and_stops_a_session(page, server):
    await tab_to(page, page.get_by_role("button", name="Refresh"))
    await tab_to(page, page.get_by_label("Model"))
    await page.keyboard.type("echo")
    await tab_to(page, page.get_by_label("Prompt"))
    await page.keyboard.type("{sleep 600}\n")
    session = row(page, "Live sessions", "Running")
    await expect(session).to_contain_text(re.compile(r"echo.*\d+ s\d+ MiB"))
    await tab_to(page, page.get_by_role("button", name="Copy"))
    await page.keyboard.press("Space")
    await expect(page.get_by_text("Copied")).to_be_visible()

    stop = session.get_by_role("button", name="Stop this echo session")
    await tab_to(page, stop)
    await expect(session).not_to_have_text(await session.text_content())  # it has aged
    await expect(stop).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("log")).to_contain_text("stopped on the server")
    await expect(page.get_by_role("heading", name="Live sessions")).to_be_focused()

    failed = row(page, "Recent requests", "502")
    await expect(failed).to_be_visible()
    await tab_to(page, failed.locator("summary"))
    await page.keyboard.press("Enter")
    await expect(failed.get_by_text("stopped on the server")).to_be_visible()


async def test_agents_text_stays_text(page):
    thought = {"sessionUpdate": "agent_thought_chunk", "content": {"type": "text", "text": MARKUP}}
    error = {"error": {"code": -32603, "message": MARKUP}}
    await send(page, "scripted", json.dumps([{"update": thought}, {"say": MARKUP}, error]))
    for place in (".question", ".thoughts", ".answer", "#chat .problem", "#requests", "#agents"):
        await expect(page.locator(place)).to_contain_text(MARKUP)
    await expect(page.locator("main img, main b")).to_have_count(0)


async def test_each_snippet_works_as_it_is_copied(page, server, home, project):
    shell, python = ["sh", "-c"], [sys.executable, "-c"]
    runners = {"curl": shell, "Python: openai": python, "Python: anthropic": python, "aider": shell}
    runners["JavaScript"] = [peers.program("node", "node"), "--input-type=module", "-e"]
    assert set(await page.get_by_label("Client").locator("option").all_inner_texts()) == set(
        runners
    )
    env = peers.environment(
        home, "aider", CROSSTIE_API_KEY=KEY, LITELLM_LOCAL_MODEL_COST_MAP="True"
    )
    quiet = " --no-git --no-analytics --no-check-update --no-show-model-warnings -m 'Say hello'"
    await page.get_by_label("Model").select_option("it's")
    for client, runner in runners.items():
        await page.get_by_label("Client").select_option(client)
        await page.get_by_role("button", name="Copy").click()
        snippet = await page.evaluate("navigator.clipboard.readText()")
        command = [*runner, snippet + quiet * (client == "aider")]
        done = subprocess.run(
            command, env=env, cwd=project, input="", capture_output=True, text=True
        )
        assert (done.returncode, "Say hello" in done.stdout) == (0, True), done.stdout + done.stderr
    await expect(row(page, "Recent requests", "echo")).to_have_count(len(runners))


async def test_it_is_readable_in_light_and_dark_and_fits_a_phone(page):
    await send(page, "echo", "a-long-word-" * 50)
    await expect(row(page, "Recent requests", "echo")).to_be_visible()
    backgrounds = []
    for scheme in ("light", "dark"):
        await page.emulate_media(color_scheme=scheme)
        backgrounds.append(await luminance(page, "body", "backgroundColor"))
        for text in ("h1", "#about"):
            dark, light = sorted([backgrounds[-1], await luminance(page, text, "color")])
            assert (light + 0.05) / (dark + 0.05) >= 4.5  # WCAG's level AA
    assert backgrounds[0] > 0.5 > backgrounds[1]
    await page.set_viewport_size({"width": 360, "height": 700})
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360


async def luminance(page, selector, colour):
    css = await page.locator(selector).evaluate(f"node => getComputedStyle(node).{colour}")
    red, green, blue = (((int(n) / 255 + 0.055) / 1.055) ** 2.4 for n in re.findall(r"\d+", css))
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue
