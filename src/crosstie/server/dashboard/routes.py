"""The dashboard's routes, and the one snapshot that its page shows."""

import asyncio
import itertools
import time
from collections import deque

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from crosstie._version import __version__
from crosstie.acp import Json
from crosstie.server.dashboard.memory import tree_memory
from crosstie.server.dashboard.metrics import Metrics
from crosstie.server.dashboard.page import PAGE_PATHS, page_file
from crosstie.server.dashboard.roster import Roster
from crosstie.server.failures import HttpError
from crosstie.server.service import Finished, Service
from crosstie.server.web.wire import json_response

MAX_RECENT_REQUESTS = 200
MAX_ERROR_CHARS = 1000


class Dashboard:
    """Add `routes` to the app, and call `close` last."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._roster = Roster(service.workspace)
        self._recent: deque[Json] = deque(maxlen=MAX_RECENT_REQUESTS)
        self._numbers = itertools.count(1)
        metrics = Metrics(service)
        service.observers += [self._remember, metrics.count]
        self.routes = [
            *(Route(path, page_file) for path in PAGE_PATHS),
            Route("/api/dashboard", self._snapshot),
            Route("/api/dashboard/refresh", self._refresh, methods=["POST"]),
            Route("/api/dashboard/sessions/{id}", self._stop, methods=["DELETE"]),
            Route("/metrics", metrics.scrape),
        ]

    async def close(self) -> None:
        await self._roster.close()

    def _remember(self, request: Finished) -> None:
        self._recent.append(
            {
                "number": next(self._numbers),
                "time": time.time(),
                "api": request.dialect,
                "agent": request.agent,
                "status": request.status,
                "error": (request.error or "")[:MAX_ERROR_CHARS],
                "first_token_seconds": request.first_token_seconds,
                "seconds": request.seconds,
                "input_tokens": request.usage.input,
                "output_tokens": request.usage.output,
            }
        )
        self._roster.learn_from(request)

    async def _snapshot(self, request: Request) -> Response:
        self._service.check_open()
        self._roster.look_once()
        settings = self._service.settings
        snapshot = {
            "version": __version__,
            "workspace": settings.workspace,
            "permissions": settings.permissions,
            "in_flight": self._service.in_flight,
            "models": self._service.router.model_names(self._roster.usable),
            "roster": self._roster.describe(),
            "sessions": await self._sessions(),
            "requests": list(self._recent),
        }
        return json_response(snapshot, headers={"cache-control": "no-store"})

    async def _sessions(self) -> list[Json]:
        sessions = self._service.sessions()
        memory = await asyncio.to_thread(tree_memory, {each.pid for each in sessions if each.pid})
        return [
            {
                "id": each.id,
                "agent": each.agent,
                "state": each.state,
                "age_seconds": time.time() - each.opened_at,
                "pid": each.pid,
                "memory_bytes": each.pid and memory.get(each.pid),
            }
            for each in sessions
        ]

    async def _refresh(self, request: Request) -> Response:
        self._service.check_open()
        self._roster.look_again()
        return Response(status_code=202)

    async def _stop(self, request: Request) -> Response:
        if not await self._service.stop_session(request.path_params["id"]):
            raise HttpError(404, "session_not_found", "That session has already ended.")
        return Response(status_code=204)
