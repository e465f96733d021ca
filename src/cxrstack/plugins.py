"""Find what a package's files declare, so that adding a file is all it takes to add an entry."""

import importlib
import pkgutil
from typing import Any


def collect(package: str, table: str) -> dict[str, Any]:
    """Merge the dict named `table` of every module in `package`."""
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    tables = (getattr(importlib.import_module(module.name), table) for module in modules)
    return {name: entry for entries in tables for name, entry in entries.items()}
