"""Every kind of request, through every client, while the owner is lost and then returns.

Run with `-s` to see the figures.
"""

import time
from collections import Counter

import pytest

from sunward_cli.local.run import TICK_SECONDS, LocalRun
from tests.support.configs import config_from
from tests.support.ledger import EVERY_KIND, Ledger, Rest, Sdk
from tests.support.local import command, fault, numbered_fault

pytestmark = pytest.mark.slow

OWNER, STANDBY = "us-east-1", "us-east-2"
CONFIG = f"""
name = "shop"
regions = ["{OWNER}", "{STANDBY}"]
witness = "us-west-2"
tables.ledger.partition_key = "id"
"""
LAG = 1
SLACK = 3
"""Seconds by which a busy machine may lengthen the lag."""


@pytest.mark.parametrize(("failover", "outage"), [("manual", "down"), ("automatic", "hang")])
def test_only_writes_from_within_the_replication_lag_are_lost(failover, outage):
    config = config_from(f'{CONFIG}routing.failover = "{failover}"')
    with LocalRun(config, port=0, lag=LAG) as run:
        surviving = [Sdk.over_the_api(run), Rest(run, STANDBY), Sdk.connected(run, STANDBY)]
        ways = [*surviving, Rest(run, OWNER), Sdk.connected(run, OWNER)]
        with Ledger(run, ways, kinds=EVERY_KIND).running() as ledger:
            ledger.await_writes(by=OWNER)
            time.sleep(3 * LAG)

            fault(run, outage, OWNER)
            lost_at = time.monotonic()
            unreplicated = ledger.missing_from(STANDBY, lost_at)
            parted = transactions_without_receipts(run, ledger)
            if failover == "manual":
                assert command(run, "handover", STANDBY, "--force", "--yes").exit_code == 0
            resumed_at = ledger.await_writes(surviving, by=STANDBY)
            time.sleep(2 * TICK_SECONDS)

            cut = numbered_fault(run, "revive", OWNER)
            time.sleep(TICK_SECONDS)
            fault(run, "cut", "--keep-quorum", "--region", OWNER)
            fault(run, "mend", cut)
            ledger.await_writes(by=STANDBY)
            time.sleep(TICK_SECONDS)
            fault(run, "mend")
            ledger.await_writes(by=STANDBY)
        audit = ledger.audit()

    # If an item's put had not replicated, its deletion finds nothing, and the put arrives later.
    undone = {each.deletion for each in unreplicated if each.kind == "put"}
    lost = set(audit.lost) - undone
    stale = [read for read in ledger.reads if not read.is_fresh]
    oldest = max((lost_at - each.ended for each in lost), default=0)
    print(
        f"\n{failover}: writes resumed after {resumed_at - lost_at:.1f} s.",
        f"Acknowledged: {kinds_of(audit.acknowledged)}. Lost: {kinds_of(lost)}, at most",
        f"{oldest:.2f} s before the loss. Deletions undone: {len(undone & set(audit.lost))}.",
        f"Doubled: {len(audit.doubled)}. Reads: {len(ledger.reads)}, of which {len(stale)} stale.",
    )
    assert kinds_of(audit.acknowledged).keys() == set(EVERY_KIND)
    assert lost, "the outage came too late to show anything"
    assert (lost - unreplicated, oldest < LAG + SLACK) == (set(), True)
    assert ledger.writers("") == [OWNER, STANDBY]
    assert audit.refused_but_applied == []
    assert len(audit.doubled) <= parted <= 3  # at most one for each caller that transacts
    assert [r for r in stale if not (r.is_flagged or r.write in unreplicated | undone)] == []


def transactions_without_receipts(run, ledger):
    """How many transactions have reached the standby ahead of their receipts.

    The two replicate separately, so an outage can part them. A repeat is then applied again.
    """
    left = ledger.items_in(STANDBY)["left"]
    receipts = ledger.scan(STANDBY, run.config.receipts_table_name)
    return max(len(left.keys() - {"id"}) - len(receipts), 0)


def kinds_of(entries):
    return dict(Counter(each.kind for each in entries))
