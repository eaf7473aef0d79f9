"""In a local run: the time to recover, a handover's pause, and what a quorum adds to a write."""

import itertools
import statistics
import time
from contextlib import ExitStack

import urllib3

from benchmarks.measuring import Result
from sunward.ownership import VIEW_SECONDS
from sunward_cli.local.run import LocalRun
from tests.support.configs import config_from
from tests.support.ledger import Ledger, Rest
from tests.support.local import command, fault, http
from tests.support.outage import CONFIG, OWNER, STANDBY, Load
from tests.support.waiting import eventually

MANUAL = CONFIG.model_copy(
    update={"routing": CONFIG.routing.model_copy(update={"failover": "manual"})}
)
MANY_HOMES = 50
HANDOVERS = 3


def run():
    with ExitStack() as cleanup:
        automatic, manual = (
            cleanup.enter_context(LocalRun(c, port=0, lag=0.2)) for c in (CONFIG, MANUAL)
        )
        yield from _writes(automatic, manual, cleanup.enter_context(urllib3.PoolManager()))
    for kind, arguments in (
        ("region", ("down", OWNER)),
        ("API function", ("stop-api", "--region", OWNER)),
    ):
        yield from _recovery(kind, arguments)
    (pause, recovery), (long_pause, long_recovery) = _moves(1), _moves(MANY_HOMES)
    yield Result("Writes resume, 1 home, 150 ms quorum", recovery, 50, "s", 1)
    yield Result(f"Writes resume, {MANY_HOMES} homes, 150 ms quorum", long_recovery, 50, "s", 1)
    name = f"A handover's pause, {MANY_HOMES} homes against 1, 150 ms quorum"
    yield Result(name, long_pause * 1000, pause * 1000, "ms", 1.25)


def _writes(automatic, manual, pool):
    """Times writes, in milliseconds. The local run models a round trip to the quorum as 20 ms."""
    order, balance = "/tables/orders/items/ada/1", "/tables/balances/items/ada"
    urls = automatic.urls[OWNER] + order, manual.urls[OWNER] + order, manual.urls[OWNER] + balance

    def put(url):
        began = time.perf_counter()
        assert pool.request("PUT", url, body=b"{}").status == 200
        return (time.perf_counter() - began) * 1000

    def medians(rounds, pause):
        times = [[put(url) for url in urls] for _ in range(rounds) if not time.sleep(pause)]
        return map(statistics.median, zip(*times, strict=True))

    busy, usual, strong = medians(300, 0)
    yield Result("A write with automatic failover, function busy", busy, usual, "ms", None)
    yield Result("A write to a strong table", strong, usual, "ms", None)
    idle, usual, _ = medians(15, VIEW_SECONDS)
    yield Result("A write with automatic failover, function idle", idle, usual, "ms", None)


def _recovery(kind, arguments):
    with LocalRun(CONFIG, port=0, lag=0.2) as local:
        with Load(local).running() as load:
            eventually(lambda: load.increments > 50, 60)
            fault(local, *arguments)
            lost_at = time.monotonic()
            resumed = [
                eventually(lambda w=w: load.first_by(STANDBY, w), 120)
                for w in ("connect", "write URL")
            ]
        yield Result(f"Writes resume, the owner's {kind} lost", max(resumed) - lost_at, 50, "s", 1)
        counter = int(load.counter_in(STANDBY))
        assert counter <= load.increments, "an increment was applied twice"
        yield Result(
            "  A strong counter, against its increments", counter, load.increments, "", 1, True
        )


def _moves(count):
    """With this many homes: the median pause of a planned handover, and the time to recover.

    Three callers write through the second region, to the first home, the middle one and the last.
    A figure is that of the caller that waited longest.
    """
    homes = [f"h{number:02}" for number in range(count)]
    prefixes = [f"{homes[at]}.{n}." for n, at in enumerate((0, count // 2, -1))]
    with LocalRun(_config_with(homes), port=0, lag=0.2) as local:
        fault(local, "slow-quorum")
        with Ledger(local, [Rest(local, STANDBY)], prefixes).running() as ledger:
            ledger.await_writes(by=STANDBY)
            turns = itertools.islice(
                itertools.cycle([(STANDBY, OWNER), (OWNER, STANDBY)]), HANDOVERS
            )
            pauses = [_pause(local, ledger, prefixes, *each) for each in turns]
            fault(local, "down", OWNER)
            lost_at = time.monotonic()
            ledger.await_writes(by=STANDBY)
            eventually(lambda: _writes_every_home(local, STANDBY), 60)
            recovery = time.monotonic() - lost_at
            fault(local, "mend")
        assert not ledger.audit().doubled, "a write was applied twice"
    return statistics.median(pauses), recovery


def _config_with(homes):
    """A config whose homes start in `STANDBY`. An odd number of handovers takes them to `OWNER`."""
    lines = (f'homes.{home} = {{ region = "{STANDBY}", prefixes = ["{home}."] }}' for home in homes)
    return config_from(
        f"""
        name = "shop"
        regions = {CONFIG.regions}
        witness = "{CONFIG.witness}"
        tables.ledger.partition_key = "id"
        [routing]
        write_mode = "your-region"
        failover = "automatic"
    """
        + "\n".join(lines)
    )


def _pause(local, ledger, prefixes, source, target):
    """Hands every home over, and returns the longest time between two of one caller's writes."""
    began = time.monotonic()
    ledger.await_writes(by=source)
    result = command(local, "handover", target, "--from", source)
    assert result.exit_code == 0, result.output
    ledger.await_writes(by=target)
    writes = [each for each in ledger.acknowledged if each.ended > began]
    times = ([each.ended for each in writes if each.prefix == prefix] for prefix in prefixes)
    return max(later - earlier for each in times for earlier, later in itertools.pairwise(each))


def _writes_every_home(local, region):
    states = http("GET", f"{local.urls[region]}/admin/control/status").json["scopes"].values()
    return all(state["owner"] == region and not state["successor"] for state in states)
