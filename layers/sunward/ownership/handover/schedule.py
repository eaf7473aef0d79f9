"""Following the sun: the daily moves of the primary."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from sunward.ownership.states import Move
from sunward.runtime import Schedule


def moves_around(schedule: Schedule, now: float) -> tuple[Move, Move]:
    """The latest move and the next.

    When clocks change, a time that comes twice means the first, and one that is skipped comes an
    hour later.
    """
    zone = ZoneInfo(schedule.time_zone)
    today = datetime.fromtimestamp(now, zone).date()
    moves = [
        Move(
            datetime.combine(today + timedelta(days), time.fromisoformat(at), zone).timestamp(), to
        )
        for days in range(-2, 3)
        for at, to in schedule.moves.items()
    ]
    return max(m for m in moves if m.at <= now), min(m for m in moves if m.at > now)
