"""Shorten the start-up of the command."""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

# scikit-learn and its dependencies import these for functions that a fit does not call. They take most of the time.
_DEFERRED_MODULE_NAMES = ("asyncio", "numpy.f2py", "numpy.testing", "pandas", "scipy.stats")


class _DeferredModule(ModuleType):
    """A placeholder that imports the module of its name when an attribute is first read, and forwards to it."""

    def __getattr__(self, name: str) -> Any:
        self.unregister()
        return getattr(import_module(self.__name__), name)

    def register(self) -> None:
        """Make imports of the module return this placeholder."""
        sys.modules[self.__name__] = self
        parent_name, _, attribute = self.__name__.rpartition(".")
        if parent_name:
            setattr(sys.modules[parent_name], attribute, self)

    def unregister(self) -> None:
        """Undo `register`, so that the next import loads the module itself."""
        if sys.modules.get(self.__name__) is not self:
            return
        del sys.modules[self.__name__]
        parent_name, _, attribute = self.__name__.rpartition(".")
        if parent_name:
            delattr(sys.modules[parent_name], attribute)


def import_scikit_learn() -> None:
    """Import scikit-learn's base classes, and defer the slow modules that they import until they are used."""
    names = [name for name in _DEFERRED_MODULE_NAMES if name not in sys.modules and find_spec(name)]
    placeholders = [_DeferredModule(name) for name in names]
    for placeholder in placeholders:
        placeholder.register()
    try:
        import_module("sklearn.base")
    finally:
        for placeholder in placeholders:
            placeholder.unregister()
