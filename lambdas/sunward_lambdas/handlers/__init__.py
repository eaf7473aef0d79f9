"""One module for each deployed function. Each has a `build` that wires its dependencies."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import orjson
from botocore.loaders import JSONFileLoader
from botocore.session import Session, get_session

from sunward.core import SYSTEM_CLOCK, Clock
from sunward.runtime import Settings, load_settings


class _FasterLoader(JSONFileLoader):
    """botocore's endpoint list is large, and slows a cold start."""

    def load_file(self, file_path: str) -> Any:
        plain = Path(f"{file_path}.json")
        return orjson.loads(plain.read_bytes()) if plain.exists() else super().load_file(file_path)


def entry_point(build: Callable[[Settings, Session, Clock], Any]) -> Callable[[Any, Any], Any]:
    """A Lambda handler that calls `build` once, then passes each event to its `handle`."""

    @cache
    def built() -> Any:
        session = get_session()
        session.get_component("data_loader").file_loader = _FasterLoader()
        return build(load_settings(), session, SYSTEM_CLOCK)

    return lambda event, context: built().handle(event, context)
