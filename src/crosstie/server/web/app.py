"""The routes."""

import asyncio
import dataclasses
import functools

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.types import ASGIApp

from crosstie import catalog
from crosstie.acp import Json
from crosstie.errors import CrosstieError
from crosstie.server.dashboard import PAGE_PATHS, Dashboard
from crosstie.server.dialects.chat import Chat
from crosstie.server.dialects.messages import Messages, token_estimate
from crosstie.server.dialects.responses import Responses
from crosstie.server.failures import HttpError
from crosstie.server.remote.endpoint import RemoteAcp, ServeAcp
from crosstie.server.service import Service
from crosstie.server.web import mcp
from crosstie.server.web.exchange import AGENT_HEADER, CLIENT_LEFT, Endpoint
from crosstie.server.web.guard import Guard, allowed_origins
from crosstie.server.web.wire import error_response, json_response, parse_object, read_body

KEYLESS_PATHS = frozenset({"/healthz", mcp.PATH, *PAGE_PATHS})


def create_app(service: Service, key: str, serve_acp: ServeAcp, dashboard: Dashboard) -> ASGIApp:
    responses = functools.partial(Responses, stored=service.stored)
    routes: list[BaseRoute] = [
        Route("/v1/chat/completions", Endpoint(service, "chat", Chat), methods=["POST"]),
        Route("/v1/responses", Endpoint(service, "responses", responses), methods=["POST"]),
        Route("/v1/messages", Endpoint(service, "messages", Messages), methods=["POST"]),
        Route("/v1/messages/count_tokens", _count_tokens, methods=["POST"]),
        Route("/v1/models", _models),
        Route("/v1/models/{name:path}", _model),
        Route("/api/acp/agents", _agents),
        Route("/healthz", _health),
        Route(mcp.PATH, mcp.McpServer(service.toolboxes).handle, methods=["POST"]),
        WebSocketRoute("/acp/{name:path}", RemoteAcp(service, serve_acp).handle),
        *dashboard.routes,
    ]
    app = Starlette(
        routes=routes,
        middleware=[Middleware(Guard, service.settings, key, KEYLESS_PATHS)],
        exception_handlers={
            HTTPException: _no_route,
            CrosstieError: _refusal,
            ClientDisconnect: _client_left,
        },
    )
    app.state.service = service
    if origins := allowed_origins(service.settings):
        exposed = [AGENT_HEADER, "retry-after"]
        return CORSMiddleware(app, origins, ["GET", "POST"], ["*"], expose_headers=exposed)
    return app


async def _count_tokens(request: Request) -> Response:
    """Without it, Claude Code may count by sending the text as a request, which is a whole turn."""
    return json_response(token_estimate(parse_object(await read_body(request))))


async def _models(request: Request) -> Response:
    agents = await asyncio.to_thread(catalog.usable_agents)
    names = request.app.state.service.router.model_names(agents)
    page = {"has_more": False, "first_id": names[0], "last_id": names[-1]}
    return json_response({"object": "list", "data": list(map(_model_entry, names)), **page})


async def _model(request: Request) -> Response:
    name = request.path_params["name"]
    await request.app.state.service.router.targets(name)
    return json_response(_model_entry(name))


def _model_entry(name: str) -> Json:
    """Fits both APIs. Anthropic's takes the epoch for a date that is not known."""
    openai = {"object": "model", "created": 0, "owned_by": "crosstie"}
    anthropic = {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
    return {"id": name, **openai, **anthropic}


async def _agents(request: Request) -> Response:
    agents = await asyncio.to_thread(catalog.detect_installed_agents)
    available = sum(agent.installed for agent in agents)
    listed = list(map(dataclasses.asdict, agents))
    return json_response({"agents": listed, "available": available, "total": len(agents)})


async def _health(request: Request) -> Response:
    request.app.state.service.check_open()
    return json_response({"status": "ok"})


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = (
        f"There is no {request.method} {request.url.path[:200]}. "
        "The base URL ends in /v1 for OpenAI's clients, and before /v1 for Anthropic's."
    )
    response = error_response(request.scope, HttpError(error.status_code, "unknown_url", message))
    response.headers.update(error.headers or {})
    return response


async def _refusal(request: Request, error: Exception) -> Response:
    return error_response(request.scope, error)


async def _client_left(request: Request, error: Exception) -> Response:
    return Response(status_code=CLIENT_LEFT)
