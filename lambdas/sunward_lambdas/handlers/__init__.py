"""One module for each deployed function. Each has a `build` that wires its dependencies."""

from collections.abc import Callable
from functools import cache
from typing import Any

from botocore.session import Session, get_session

from sunward.core import SYSTEM_CLOCK, Clock
from sunward.runtime import Settings, load_settings


def entry_point(build: Callable[[Settings, Session, Clock], Any]) -> Callable[[Any, Any], Any]:
    """A Lambda handler that calls `build` once, then passes each event to its `handle`."""
    built = cache(lambda: build(load_settings(), get_session(), SYSTEM_CLOCK))
    return lambda event, context: built().handle(event, context)
