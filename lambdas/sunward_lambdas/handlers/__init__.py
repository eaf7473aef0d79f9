"""One module for each deployed function. Its `build` hands each part what it needs."""

from collections.abc import Callable
from functools import cache
from typing import Any

from botocore.session import Session, get_session

from sunward.core import SYSTEM_CLOCK, Clock
from sunward.runtime import Settings, load_settings


def entry_point(build: Callable[[Settings, Session, Clock], Any]) -> Callable[[Any, Any], Any]:
    """What Lambda calls. The first event builds the object whose `handle` takes every event."""
    built = cache(lambda: build(load_settings(), get_session(), SYSTEM_CLOCK))
    return lambda event, context: built().handle(event, context)
