"""Puts off importing standard modules that a library imports but does not use in our hands.

`importlib.util.LazyLoader` cannot do this: on Python 3.11, an `import` statement sets it off.
"""

import importlib
import sys
import threading
from types import ModuleType

_replacing = threading.Lock()


def defer(name: str) -> None:
    """Let `import name` cost nothing, until one of the module's names is used."""
    if name in sys.modules:
        return
    stand_in = sys.modules[name] = _StandIn(name)
    package, _, module = name.rpartition(".")
    if package:
        setattr(importlib.import_module(package), module, stand_in)


class _StandIn(ModuleType):
    def __getattr__(self, attribute: str) -> object:
        with _replacing:
            if sys.modules.get(self.__name__) is self:
                del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), attribute)
