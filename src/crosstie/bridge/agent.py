"""ACP's agent methods, answered by a back end."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from crosstie.acp import Json, codes
from crosstie.acp.capabilities import advertised
from crosstie.acp.peer import Peer, Reply
from crosstie.acp.transport import Transport
from crosstie.backend import Backend, Capabilities, SessionOptions
from crosstie.bridge import capabilities, params
from crosstie.bridge.params import parse
from crosstie.bridge.session import OpenSession, not_open
from crosstie.errors import (
    CrosstieError,
    NotFoundError,
    NotLoggedInError,
    UnavailableError,
    UnsupportedError,
)

log = logging.getLogger(__name__)

MAX_OPEN_SESSIONS = 512
LAST_REPLIES_SECONDS = 10  # for open requests to wind up when the bridge stops


class Agent:
    def __init__(
        self, transport: Transport, backend: Backend | Callable[[], Backend], *, local: bool
    ) -> None:
        self._local = local
        self.peer = Peer(
            transport, "the client", on_request=self._request, on_notification=self._notification
        )
        self._backend = backend
        self._capabilities: Capabilities | None = None
        self._starting = asyncio.Lock()
        self._client: Json | None = None
        self._hello: Json = {}  # our answer to initialize
        self._sessions: dict[str, OpenSession] = {}
        self._unnamed: set[OpenSession] = set()  # new ones, until the back end gives their id
        self._methods: dict[str, Callable[[Json], Awaitable[Any]]] = {
            "initialize": self._initialize,
            "authenticate": self._authenticate,
            "logout": self._logout,
            "session/new": self._new,
            "session/load": lambda request: self._reopen(request, replay=True),
            "session/resume": lambda request: self._reopen(request, replay=False),
            "session/list": self._list,
            "session/close": self._close,
            "session/delete": self._delete,
            "session/prompt": self._prompt,
            "session/cancel": self._cancel,
            "session/set_mode": self._set_mode,
            "session/set_model": self._set_model,
            "session/set_config_option": self._set_option,
        }

    async def close(self) -> None:
        try:
            # Bounded, because a client that has stopped reading blocks the last replies.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.peer.close(), LAST_REPLIES_SECONDS)
        finally:
            for session in (*self._sessions.values(), *self._unnamed):
                session.drop()
            if not callable(self._backend):
                await self._backend.close()

    async def _request(self, method: str, request: Json) -> Any:
        if method not in self._methods:
            raise codes.method_not_found(method)
        log.debug("The client asks for %s.", method)
        return await self._methods[method](request)

    async def _notification(self, method: str, request: Json) -> None:
        if method == "session/cancel":
            await self._cancel(request)
        elif method in self._methods:
            params.note(f"sent {method} with no id; ignoring it, as it cannot be answered")

    async def _started(self) -> tuple[Backend, Capabilities]:
        """Start the back end unless it runs. After a failure, the next request tries again."""
        async with self._starting:
            if callable(self._backend):
                self._backend = self._backend()
            if self._capabilities is None:
                client = capabilities.for_backend(self._client_capabilities(), local=self._local)
                self._capabilities = await self._backend.start(client)
            return self._backend, self._capabilities

    def _client_capabilities(self) -> Json:
        if self._client is None:
            params.note("did not begin with initialize; assuming that it has no capabilities")
        return self._client or {}

    async def _initialize(self, request: Json) -> Json:
        self._client = params.client_capabilities(request)
        try:
            _, offered = await self._started()
        except CrosstieError as error:
            # Editors give up on an agent whose initialize fails, but show a session's error.
            log.warning("%s", error)
            offered = capabilities.BEFORE_START
        self._hello = capabilities.initialize_result(offered, self._client, local=self._local)
        return self._hello

    async def _authenticate(self, request: Json) -> Json:
        parse(request, params.Authenticate)
        backend, _ = await self._started()
        return await backend.authenticate(request)

    async def _logout(self, request: Json) -> Json:
        if not advertised(self._hello, "agentCapabilities", "auth", "logout"):
            raise codes.method_not_found("logout")
        backend, _ = await self._started()
        await backend.logout()
        return {}

    async def _new(self, request: Json) -> Reply:
        options = params.session_options(request)
        self._check_room()
        host = OpenSession(self.peer, self._client_capabilities(), options.cwd)
        self._unnamed.add(host)
        async with self._opening(host):
            backend = await self._backend_for("new", options)
            described = await host.attach(await backend.new_session(options, host))
            await self._register(host)
        return Reply({**described, "sessionId": host.id}, host.announce)

    async def _reopen(self, request: Json, *, replay: bool) -> Reply:
        session_id = parse(request, params.InSession).session_id
        options = params.session_options(request, needs_servers=replay)
        action = "load" if replay else "resume"
        if session_id in self._sessions:  # it is closed first, so refuse now what cannot work
            await self._backend_for(action, options)
        else:
            self._check_room()
        client = self._client_capabilities()
        host = OpenSession(self.peer, client, options.cwd, session_id, replaying=replay)
        async with self._opening(host):
            await self._register(host)
            backend = await self._backend_for(action, options)
            try:
                session = await backend.load_session(session_id, options, host, replay=replay)
            except NotFoundError as error:
                data = {"sessionId": session_id}
                raise codes.RpcError(codes.RESOURCE_NOT_FOUND, str(error), data) from error
            described = await host.attach(session)
        host.adapter.end_turn()
        return Reply(described, host.announce)

    def _check_room(self) -> None:
        if len(self._sessions) + len(self._unnamed) >= MAX_OPEN_SESSIONS:
            raise UnavailableError(f"{MAX_OPEN_SESSIONS} sessions are open. Close one first.")

    async def _backend_for(self, action: str, options: SessionOptions | None = None) -> Backend:
        backend, offered = await self._started()
        if action != "new" and not capabilities.offers(offered, action):
            raise codes.RpcError(codes.METHOD_NOT_FOUND, f"This agent cannot {action} sessions.")
        if options and options.system_prompt is not None and not offered.system_prompt:
            raise UnsupportedError("This agent takes no system prompt.")
        return backend

    @contextlib.asynccontextmanager
    async def _opening(self, host: OpenSession) -> AsyncIterator[None]:
        try:
            yield
        except BaseException as error:
            await self._forget(host)
            if isinstance(error, NotLoggedInError) and not self._offers_login():
                # Its own code would make the editor show a choice of logins with nothing in it.
                raise codes.RpcError(codes.INTERNAL_ERROR, str(error), codes.LOGGED_OUT) from error
            raise
        finally:
            self._unnamed.discard(host)

    def _offers_login(self) -> bool:
        return bool(self._hello.get("authMethods"))

    async def _register(self, host: OpenSession) -> None:
        earlier = self._sessions.get(host.id)
        self._sessions[host.id] = host
        if earlier:
            await earlier.close()

    async def _forget(self, host: OpenSession) -> None:
        if self._sessions.get(host.id) is host:
            del self._sessions[host.id]
        await host.close()

    def _find(self, request: params.InSession) -> OpenSession:
        if request.session_id not in self._sessions:
            raise not_open(request.session_id)
        return self._sessions[request.session_id]

    async def _list(self, request: Json) -> Json:
        page = parse(request, params.ListSessions)
        cwd = params.absolute(page.cwd) if page.cwd else None
        backend = await self._backend_for("list")
        return await backend.list_sessions(cwd, page.cursor or None)

    async def _close(self, request: Json) -> Json:
        if host := self._sessions.get(parse(request, params.InSession).session_id):
            await self._forget(host)
        else:
            params.note("closed a session that is not open; nothing to do")
        return {}

    async def _delete(self, request: Json) -> Json:
        session_id = parse(request, params.InSession).session_id
        backend = await self._backend_for("delete")
        if host := self._sessions.get(session_id):
            await self._forget(host)
        with contextlib.suppress(NotFoundError):  # ACP: what is gone already counts as deleted
            await backend.delete_session(session_id)
        return {}

    async def _prompt(self, request: Json) -> Json:
        turn = parse(request, params.Prompt)
        blocks = params.prompt_blocks(turn.prompt)
        return await self._find(turn).prompt(blocks, turn.meta)

    async def _cancel(self, request: Json) -> Json:
        self._find(parse(request, params.InSession)).cancel()
        return {}

    async def _set_mode(self, request: Json) -> Json:
        change = parse(request, params.SetMode)
        session = await self._find(change).ready()
        await session.set_mode(change.mode_id)
        return {}

    async def _set_option(self, request: Json) -> Json:
        change = parse(request, params.SetOption)
        host = self._find(change)
        session = await host.ready()
        value = host.adapter.option_value(change.config_id, change.value)
        options = await session.set_config_option(change.config_id, value)
        return host.adapter.settings({"configOptions": options})

    async def _set_model(self, request: Json) -> Json:
        """The method that clients used before ACP had config options."""
        change = parse(request, params.SetModel)
        host = self._find(change)
        session = await host.ready()
        known = session.describe().get("configOptions") or ()
        # By id first: cline files its option `provider` under the category `model` too.
        found = (o["id"] for key in ("id", "category") for o in known if o.get(key) == "model")
        config_id = next(found, "model")
        options = await session.set_config_option(config_id, change.model_id)
        await host.update({"sessionUpdate": "config_option_update", "configOptions": options})
        return {}
