"""Checks what a transaction's receipt needs of DynamoDB."""

import uuid

from sunward.core import Params
from sunward_cli.commands.drill.client import DrillAnswer
from sunward_cli.commands.drill.items import OwnItem, revision_of
from sunward_cli.commands.drill.results import Failed, Passed, Skipped
from sunward_cli.commands.drill.system import System, WriteSite
from sunward_cli.wording import listed

_OPERATION = "TransactWriteItems"
_NEVER = {
    "ConditionExpression": "attribute_exists(a) AND attribute_not_exists(a)",
    "ReturnValuesOnConditionCheckFailure": "ALL_OLD",
}


def receipts(system: System) -> Passed:
    """A repeated transaction is recognised by its receipt, and is not applied again."""
    if not system.settings.receipts:
        raise Skipped("Transactions have no receipts in this config.")
    sites = system.writers(list(system.settings.eventual_tables)[:1])

    def check(site: WriteSite) -> None:
        item = system.items.new(*site)
        _repeat(system, item)
        _fail_two_conditions(system, item, absent=system.items.new(*site))

    system.each(check, sites)
    return Passed(f"{listed(site.region for site in sites)} applied a repeated transaction once.")


def _repeat(system: System, item: OwnItem) -> None:
    transaction = {"TransactItems": [{"Put": item.put(1)}], "ClientRequestToken": str(uuid.uuid4())}

    def send() -> DrillAnswer:
        return system.client.call(item.region, _OPERATION, transaction)

    system.write(item, item.region, send)
    system.put(item, revision=2)
    # A receipt has the time in seconds. After a second, DynamoDB sees the repeat as another request
    # with a known token, and only the receipt can answer it.
    system.clock.sleep(1.1)
    system.write(item, item.region, send)
    if not system.has(item.region, item, 2, strong=True):
        raise Failed(
            f"{item.region} applied a transaction on {item.table} twice.",
            "Its receipt was not stored, or was removed. Deploy this config to every region.",
        )


def _fail_two_conditions(system: System, item: OwnItem, absent: OwnItem) -> None:
    """Checks that DynamoDB reports a later failed condition too, and returns that item.

    A new owner learns of a repeat in this way, since the receipt is a transaction's last action.
    """
    checks = [{"ConditionCheck": each.locator | _NEVER} for each in (absent, item)]
    answer = system.client.call(item.region, _OPERATION, {"TransactItems": checks})
    reasons: list[Params] = answer.member("CancellationReasons", list)
    codes = [reason.get("Code") for reason in reasons]
    if codes != ["ConditionalCheckFailed"] * 2 or revision_of(reasons[-1].get("Item")) != 2:
        raise Failed(
            f"{item.region} did not report both failed conditions of a transaction, with the item.",
            "After a handover, a repeat of an applied transaction may be reported as cancelled. "
            "Report this to Sunward's maintainers.",
        )
