from tests.support.machine import path

__all__ = ["path"]
