"""Estimates of replication lag, from the times in the rows that each region keeps writing.

They measure the control table. Another table can be further behind, and so can the control table
itself if it stalled after the latest row.
"""

import orjson

from sunward.ownership.rows import RegionRow, heartbeat_in
from sunward.ownership.view import View

_LATE_TICKS = 1.5
"""The age, in ticks, at which a row that each tick writes shows that something has stopped."""
_LEAST_SILENCE = 10
"""The fewest seconds that count as silence. 1.5 of a local run's ticks is an ordinary lag."""
_RECENT_SECONDS = 30


def lag_behind(view: View, owner: str) -> float:
    """The seconds by which the viewing region is behind `owner`. The view needs the quorum table.

    Both times are the owner's own, so the regions' clocks need not agree.
    """
    latest = view.heartbeats.get(owner)
    return max(latest.at - (view.heard_from(owner) or 0), 0) if latest else 0


def is_silent(heard_at: float | None, now: float, tick_seconds: float) -> bool:
    """Whether a row from `heard_at` should have been followed by another by now."""
    return heard_at is not None and now - heard_at > max(_LATE_TICKS * tick_seconds, _LEAST_SILENCE)


def is_cut_off(view: View, region: str, owner: str, now: float, tick_seconds: float) -> bool:
    """Whether nothing has replicated from `owner` to the viewing `region` for too long."""
    return owner != region and is_silent(view.heard_from(owner), now, tick_seconds)


def known_lag(view: View, region: str) -> float:
    """The most seconds that any other region is known to be behind the viewing `region`."""
    lags = [*orjson.loads(view.rows.get((region, RegionRow.TERMS), {}).get("lags", "{}")).values()]
    for peer in view.addresses:
        row = view.rows.get((peer, RegionRow.HEARTBEAT))
        # A region leaves its last heartbeat behind when automatic failover is switched off.
        if row and (view.heard_from(peer) or 0) - row["at"] < _RECENT_SECONDS:
            lags.append(heartbeat_in(row).lags.get(region, 0))
    return float(max(lags, default=0))
