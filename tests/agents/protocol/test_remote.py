"""How the client of a remote agent fails. Its turns are tested against the official SDK."""

import pytest
from websockets.asyncio.server import serve

from crosstie import catalog
from crosstie.errors import NotLoggedInError, RateLimitError, UnavailableError
from tests.support.command import write


@pytest.mark.parametrize(
    ("status", "expected"),
    [(302, UnavailableError), (403, NotLoggedInError), (429, RateLimitError)],
)
async def test_a_refusal_is_typed_and_a_redirect_is_not_followed(home, status, expected):
    seen = []

    def refuse(connection, request):
        seen.append(request.headers["Authorization"])
        response = connection.respond(status, "")
        response.headers["Location"] = "/elsewhere"
        return response

    async with serve(None, "127.0.0.1", 0, process_request=refuse) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}/acp"
        entry = f'[agents.box]\nprotocol = "http"\nurl = "{url}"\ntoken = "the-long-token"\n'
        write(home / "crosstie/config.toml", entry)
        backend = catalog.open_backend("box")
        with pytest.raises(expected, match=f"HTTP {status}") as refused:
            await backend.start({})
        await backend.close()
    assert seen == ["Bearer the-long-token"]
    assert "the-long-token" not in str(refused.value)
