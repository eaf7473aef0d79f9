"""Compares the config's tables with those in the AWS account.

In this module, `wanted` is the config's definition of a table, and `found` is the deployed one.
"""

from collections.abc import Iterator

from sunward.config import Config
from sunward.config.advice import Advice
from sunward.config.schema import TableConfig
from sunward_cli.account import Account, kms_key_of
from sunward_cli.commands.check.definitions import (
    Definition,
    index_names,
    index_texts,
    key_text,
    replica_regions,
)
from sunward_cli.tables import table_definitions


def table_conflicts(config: Config, account: Account) -> Iterator[Advice]:
    # The data stack's tables, with their deletion policies. Those left at the end are not in the
    # config, so a deploy would remove them from the stack.
    owned = {
        resource["Properties"]["TableName"]: resource.get("DeletionPolicy")
        for resource in account.resources(config.tables_region, config.data_stack_name).values()
        if resource["Type"] == "AWS::DynamoDB::GlobalTable"
    }
    owned.pop(config.control_table_name, None)
    receipts = config.receipts_table_name
    if not owned.pop(receipts, None) and account.table(config.tables_region, receipts):
        finding = f"{receipts} exists outside the stack, so the deploy cannot make it."
        yield Advice("taken", "name", finding, "Delete it if an earlier deployment left it.")
    yield from _quorum_table(config, account, bool(owned.pop(config.quorum_table_name, None)))
    for (name, table), wanted in zip(config.tables.items(), table_definitions(config), strict=True):
        where, physical = f"tables.{name}", wanted["TableName"]
        if table.existing:
            yield from _existing(config, account, name, wanted)
            continue
        in_stack = owned.pop(physical, None)
        found = account.table(config.tables_region, physical)
        if found and in_stack:
            yield from _update(config, where, wanted, found)
            yield from _consistency(config, where, table.is_strong, found)
            yield from _warm_throughput(where, table, found)
        elif found:
            finding = f"{physical} exists outside the stack, so the deploy cannot make it."
            yield Advice("taken", where, finding, f'Set existing = "{physical}", or rename.')
    yield from _dropped(config, owned)


def _existing(config: Config, account: Account, name: str, wanted: Definition) -> Iterator[Advice]:
    """Checks that a table with `existing` matches the config, in every region."""
    physical = wanted["TableName"]
    for region in config.regions:
        where = f"tables.{name}, in {region}"
        if not (found := account.table(region, physical)):
            finding = f"There is no table {physical}."
            yield Advice("no-table", where, finding, "Correct its name, or add a replica there.")
            continue
        yield from _shapes(where, wanted, found)
        yield from _consistency(config, where, config.tables[name].is_strong, found)
        yield from _encryption(where, config.tables[name].kms_keys.get(region), found, account)
        for index in sorted(index_texts(wanted).keys() - index_texts(found)):
            finding = f"{physical} has no index {index}."
            fix = f"Remove it from the config, or create it as: {index_texts(wanted)[index]}."
            yield Advice("no-index", where, finding, fix)
        if apart := set(config.regions) - replica_regions(found, region):
            finding = f"{physical} does not replicate to {', '.join(sorted(apart))}."
            yield Advice("no-replica", where, finding, "Make it a global table in every region.")
        if name in config.followed_tables(config.tables_region):
            yield from _stream(where, wanted, found)


def _quorum_table(config: Config, account: Account, in_stack: bool) -> Iterator[Advice]:
    name = config.quorum_table_name
    if not (config.has_quorum_table and (found := account.table(config.tables_region, name))):
        return
    if in_stack:
        yield from _consistency(config, "routing.failover", True, found)
    else:
        finding = f"{name} was left by an earlier config, so the deploy cannot make it."
        fix = "Delete it once `sunward status` shows that failover is manual."
        yield Advice("taken", "routing.failover", finding, fix)


def _consistency(
    config: Config, where: str, is_strong: bool, found: Definition
) -> Iterator[Advice]:
    deployed = found.get("MultiRegionConsistency", "EVENTUAL").lower()
    witnesses = {each["RegionName"] for each in found.get("GlobalTableWitnesses", ())}
    if is_strong != (deployed == "strong"):
        finding = f"The table's consistency is {deployed}, and cannot change."
        fix = f'Set consistency = "{deployed}", or add a table.'
        yield Advice("consistency", where, finding, fix)
    elif is_strong:
        voters = replica_regions(found, found["TableArn"].split(":")[3]) | witnesses
        if voters != set(config.voters) or witnesses != {config.witness} - {None}:
            finding = f"{found['TableName']} has its quorum in {', '.join(sorted(voters))}."
            fix = "A quorum cannot change: keep those regions, and any witness."
            yield Advice("quorum", where, finding, fix)


def _update(config: Config, where: str, wanted: Definition, found: Definition) -> Iterator[Advice]:
    """Finds the changes to one of the stack's tables that AWS would refuse."""
    yield from _shapes(where, wanted, found)
    yield from _stream(where, wanted, found)
    if changed := index_names("Local", wanted) ^ index_names("Local", found):
        finding = f"This adds or removes the local index {min(changed)}, of a table that exists."
        yield Advice("local-index", where, finding, "Use a global index, or a new table.")
    changes = {
        "indexes": index_names("Global", wanted) ^ index_names("Global", found),
        "regions": set(config.regions) ^ replica_regions(found, config.tables_region),
    }
    for kind, names in changes.items():
        if len(names) > 1:
            finding = f"This adds or removes several {kind}: {', '.join(sorted(names))}."
            yield Advice(f"many-{kind}", where, finding, "Change one in each deploy.")


def _shapes(where: str, wanted: Definition, found: Definition) -> Iterator[Advice]:
    """Finds differences in the table's key, and in the indexes that both definitions have."""
    if (ours := key_text(wanted, wanted)) != (theirs := key_text(found, found)):
        finding = f"The table's key is {theirs}, and the config has {ours}."
        yield Advice("key", where, finding, "A key cannot change: match it, or add a table.")
    deployed = index_texts(found)
    for name, shape in index_texts(wanted).items():
        if deployed.get(name, shape) != shape:
            finding = f"The index {name} is {deployed[name]}, and the config has {shape}."
            fix = "An index cannot change: match it, or add one under another name."
            yield Advice("index", where, finding, fix)


def _encryption(
    where: str, wanted: str | None, found: Definition, account: Account
) -> Iterator[Advice]:
    """Finds a table whose KMS key the functions could not use.

    They are granted only the key that the config names. A key that AWS manages needs no grant.
    """
    arn = kms_key_of(found)
    if arn and arn != wanted and not account.is_managed_by_aws(arn):
        finding = f"It is encrypted with {arn}, which the functions could not use."
        yield Advice("kms-key", where, finding, f'Set kms_keys.{arn.split(":")[3]} = "{arn}".')


def _warm_throughput(where: str, table: TableConfig, found: Definition) -> Iterator[Advice]:
    parts = [(where, table.warm_throughput, found)]
    for each in found.get("GlobalSecondaryIndexes", ()):
        if index := table.indexes.get(name := each["IndexName"]):
            parts.append((f"{where}.indexes.{name}", index.warm_throughput, each))
    for at, warm, deployed in parts:
        for key, field in (("reads", "ReadUnitsPerSecond"), ("writes", "WriteUnitsPerSecond")):
            units, present = getattr(warm, key), deployed.get("WarmThroughput", {}).get(field, 0)
            if units and units < present:
                finding = f"It is {present:,} already, and DynamoDB never lowers it."
                fix = f"Give {present} or more, or remove it."
                yield Advice("warm-throughput", f"{at}.warm_throughput.{key}", finding, fix)


def _stream(where: str, wanted: Definition, found: Definition) -> Iterator[Advice]:
    if found.get("StreamSpecification") != wanted["StreamSpecification"]:
        finding = "Its stream is off, or lacks the old or the new image. Sunward reads both."
        yield Advice("stream", where, finding, "Turn it on, with the view NEW_AND_OLD_IMAGES.")


def _dropped(config: Config, removal_policies: dict[str, str]) -> Iterator[Advice]:
    """Reports the tables that a deploy would remove from the data stack."""
    adopted = {table.existing for table in config.tables.values()}
    for name, policy in removal_policies.items():
        if policy != "Retain":
            finding = f"{name} would leave the stack, and be deleted with its items."
            fix = "To keep it, put it back, and deploy once without sandbox."
            yield Advice("deleted", "tables", finding, fix)
        elif name not in adopted:
            finding = f"{name} would leave the stack. Its items stay, and no API serves them."
            yield Advice("stranded", "tables", finding, "Put it back, unless you mean that.")
