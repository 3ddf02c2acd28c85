"""The page at `/`, the requests that it makes, and `/metrics`."""

from crosstie.server.dashboard.page import PAGE_PATHS
from crosstie.server.dashboard.routes import Dashboard

__all__ = ["PAGE_PATHS", "Dashboard"]
