"""`/metrics`. No label holds a client's text, so the number of series stays bounded."""

from collections import Counter as Tally
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response

from crosstie.server.service import Finished, Service

BUCKET_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service
        registry = self._registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "crosstie_requests",
            "Finished requests. The status is 499 if the client left.",
            ["api", "agent", "status"],
            registry=registry,
        )
        self._tokens = Counter(
            "crosstie_tokens",
            "Tokens, as the agents report them.",
            ["agent", "direction"],
            registry=registry,
        )
        self._first_token, self._duration = (
            Histogram(name, text, ["agent"], buckets=BUCKET_SECONDS, registry=registry)
            for name, text in [
                ("crosstie_first_token_seconds", "From a request's arrival to its first output."),
                ("crosstie_request_seconds", "From a request's arrival to its last byte."),
            ]
        )

    def count(self, request: Finished) -> None:
        agent = _agent_id(request.agent or "")
        self._requests.labels(request.dialect, agent, request.status).inc()
        self._duration.labels(agent).observe(request.seconds)
        if request.first_token_seconds is not None:
            self._first_token.labels(agent).observe(request.first_token_seconds)
        if request.usage.input or request.usage.output:
            self._tokens.labels(agent, "input").inc(request.usage.input)
            self._tokens.labels(agent, "output").inc(request.usage.output)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """The values that are read at each scrape."""
        text = "Requests that run or wait in a queue."
        yield GaugeMetricFamily("crosstie_requests_in_flight", text, self._service.in_flight)
        family = GaugeMetricFamily("crosstie_sessions", "Live sessions.", labels=["agent", "state"])
        sessions = Tally((_agent_id(each.agent), each.state) for each in self._service.sessions())
        for labels, count in sessions.items():
            family.add_metric(labels, count)
        yield family

    async def scrape(self, request: Request) -> Response:
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), media_type=media_type)


def _agent_id(name: str) -> str:
    """Without the variant, which a client chooses freely."""
    return name.partition("/")[0]
