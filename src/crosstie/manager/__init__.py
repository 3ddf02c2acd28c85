"""Agents for Python programs: start one, prompt it, end it."""

from crosstie.manager.events import AcpEvent
from crosstie.manager.manager import AcpManager
from crosstie.manager.session import AcpSession

__all__ = ["AcpEvent", "AcpManager", "AcpSession", "acp_manager"]

acp_manager = AcpManager()
