"""Real Chromium, driven by Playwright."""

import contextlib
import shutil

from playwright.async_api import async_playwright, expect

from tests.interop import peers

WAIT_MS = 60_000
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@contextlib.asynccontextmanager
async def open_page(home, **options):
    """`page.faults` lists script errors and what was blocked, and `page.urls` all requests."""
    program = shutil.which("chromium")
    assert program, "Chromium is missing. Install your system's package `chromium`."
    expect.set_options(timeout=WAIT_MS)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=program, args=QUIET, env=peers.environment(home)
        )
        page = await browser.new_page(**options)
        page.set_default_timeout(WAIT_MS)
        page.faults, page.urls = [], []

        def note(message):
            if message.type == "error" and not message.text.startswith("Failed to load resource"):
                page.faults.append(message.text)

        page.on("console", note)
        page.on("pageerror", lambda error: page.faults.append(error))
        page.on("request", lambda request: page.urls.append(request.url))
        try:
            yield page
        finally:
            await browser.close()
