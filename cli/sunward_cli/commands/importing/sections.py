"""Turns a table's description into its section of the config."""

import re
from typing import Any

from sunward.config import Config
from sunward.config.schema import INITIAL_WARM_THROUGHPUT, KEY_TYPE_WORDS, QUORUM_SIZE
from sunward.core import shard_attribute
from sunward_cli.commands.importing.sources import Found

Part = dict[str, Any]
"""Of a description, or of the config."""

_KINDS = (("reads", "Read"), ("writes", "Write"))

# Members that are read below, or that say how a table is doing and not what it is.
_ACCOUNTED_FOR = re.compile(
    r"(Table|Index)(Name|Arn|Id|Status|SizeBytes|Class(Summary)?)|ItemCount|CreationDateTime"
    r"|KeySchema|AttributeDefinitions|Projection|(Global|Local)SecondaryIndexes|Backfilling"
    r"|BillingMode(Summary)?|(Provisioned|OnDemand|Warm)Throughput|AutoScaling(Read|Write)"
    r"|LatestStream(Arn|Label)|GlobalTable(Version|Witnesses)|MultiRegionConsistency"
    r"|SSE(Description|Specification)|TimeToLiveDescription|RestoreSummary"
)
_REASONS = {
    "DeletionProtectionEnabled": "it is on unless sandbox = true",
    "NonKeyAttributes": "only keys are declared",
    "Replicas": "the config's regions decide those",
    "StreamSpecification": "every table has a stream of both images",
    "TableData": "the table starts empty",
    "Tags": "the config's own tags go on every table",
}


class Section:
    """Building one raises one of `MALFORMED` if the description is not whole."""

    def __init__(self, found: Found, config: Config | None) -> None:
        """`config` is the one that it is to join, if there is one."""
        self.found, self._table, self._config = found, found.description, config
        self._types = {
            each["AttributeName"]: each["AttributeType"]
            for each in self._table["AttributeDefinitions"]
        }
        self.notes: list[str] = []
        self.original: str = self._table["TableName"]
        self.name = re.sub(r"[^\w.-]+", "-", self.original, flags=re.ASCII).lstrip("_.-")[:100]
        self.keys = _without_defaults(self._of_table())

    def _of_table(self) -> Part:
        table, is_live = self._table, self.found.is_live
        kind = table.get("TableClassSummary", table).get("TableClass", "STANDARD")
        capacity = self._capacity(table)
        self._name_the_rest(table, "")
        return {
            "existing": is_live and self.original,
            **self._keys(table),
            "consistency": self._is_strong() and "strong",
            "ttl_attribute": self._ttl_attribute(),
            "table_class": kind != "STANDARD" and kind.lower().replace("_", "-"),
            "kms_keys": self._kms_keys(),
            "capacity": {"mode": self._is_provisioned and "provisioned", **capacity},
            "warm_throughput": self._warm_throughput(table),
            "indexes": {
                each["IndexName"]: self._global_index(each, capacity)
                for each in table.get("GlobalSecondaryIndexes") or ()
            },
            "local_indexes": {
                each["IndexName"]: self._index(each) | {"partition_key": None}
                for each in table.get("LocalSecondaryIndexes") or ()
            },
        }

    def _keys(self, keyed: Part) -> Part:
        keys: dict[str, list[str]] = {"HASH": [], "RANGE": []}
        for each in keyed["KeySchema"]:
            if (name := each["AttributeName"]) not in self._types:
                raise ValueError(f"its key {name!r} is not in AttributeDefinitions")
            if not (word := KEY_TYPE_WORDS.get(self._types[name].strip().upper())):
                raise ValueError(f"its key {name!r} is not a string, a number or binary")
            is_plain = word == "string" and ":" not in name
            keys[_choice(each, "KeyType", *keys)].append(name if is_plain else f"{name}:{word}")
        partition, sort = (key[0] if len(key) == 1 else key for key in keys.values())
        return {"partition_key": partition, "sort_key": sort}

    def _index(self, index: Part) -> Part:
        self._name_the_rest(index, f" of {index['IndexName']}")
        projection = index.get("Projection") or {"ProjectionType": "ALL"}
        projected = projection.get("NonKeyAttributes") or "keys-only"
        kind = _choice(projection, "ProjectionType", "ALL", "KEYS_ONLY", "INCLUDE")
        return self._keys(index) | {"projection": kind != "ALL" and projected}

    def _global_index(self, index: Part, tables_capacity: Part) -> Part:
        name = index["IndexName"]
        if index.get("IndexStatus") == "DELETING":
            self.notes.append(f"Left out the index {name}, which is being deleted.")
            return {}
        if any(each["AttributeName"] == shard_attribute(name) for each in index["KeySchema"]):
            self.notes.append(
                f"Left out the index {name}: Sunward shards it. Add it with its shards."
            )
            return {}
        own = self._capacity(index) | {"target_utilization": None}
        return self._index(index) | {
            "capacity": {key: own[key] for key in own if own[key] != tables_capacity.get(key)},
            "warm_throughput": self._warm_throughput(index),
        }

    @property
    def _is_provisioned(self) -> bool:
        """A table that has always been provisioned names no mode."""
        billing = self._table.get("BillingModeSummary", self._table)
        if billing.get("BillingMode"):
            return (
                _choice(billing, "BillingMode", "PROVISIONED", "PAY_PER_REQUEST") == "PROVISIONED"
            )
        return bool(_number(self._table.get("ProvisionedThroughput", {}), "ReadCapacityUnits"))

    def _capacity(self, part: Part) -> Part:
        if not self._is_provisioned:
            most = part.get("OnDemandThroughput", {})  # -1 is no maximum
            return {
                f"max_{k}": max(_number(most, f"Max{kind}RequestUnits"), 0) for k, kind in _KINDS
            }
        capacity = {}
        for key, kind in _KINDS:
            units = _number(part.get("ProvisionedThroughput", {}), f"{kind}CapacityUnits")
            scaling = part.get(f"AutoScaling{kind}") or {}
            limits = scaling.get("ScalableTargetRequest", {})
            capacity[f"min_{key}"] = _number(limits, "MinCapacity") or units
            capacity[f"max_{key}"] = _number(limits, "MaxCapacity") or units
            if target := _number(scaling.get("ScalingPolicyConfiguration", {}), "TargetValue"):
                capacity["target_utilization"] = target
        if part is self._table and "TableStatus" in part:
            self.notes.append("Left out any auto scaling, which a description does not show.")
        return capacity

    def _warm_throughput(self, part: Part) -> Part:
        """Every description has one, so only what is above a new table's counts."""
        given = {
            key: _number(part.get("WarmThroughput", {}), f"{k}UnitsPerSecond") for key, k in _KINDS
        }
        raised = {key: n for key, n in given.items() if n > getattr(INITIAL_WARM_THROUGHPUT, key)}
        if raised and not self.found.is_live:
            self.notes.append("AWS bills for warm_throughput when it makes the table.")
        return raised

    def _ttl_attribute(self) -> str | None:
        if not self.found.is_live:
            self.notes.append("Left out any time to live, which such a file does not show.")
        ttl = self._table.get("TimeToLiveDescription", {})
        is_on = ttl.get("TimeToLiveStatus") in ("ENABLED", "ENABLING")
        return str(ttl["AttributeName"]) if is_on else None

    def _is_strong(self) -> bool:
        given = {"MultiRegionConsistency": "EVENTUAL"} | self._table
        if _choice(given, "MultiRegionConsistency", "EVENTUAL", "STRONG") != "STRONG":
            return False
        if self.found.is_live or (self._config and len(self._config.voters) == QUORUM_SIZE):
            return True
        self.notes.append("Left out strong consistency, which needs a config with a quorum.")
        return False

    def _kms_keys(self) -> dict[str, str]:
        keys, regions = self.found.kms_keys, self._config.regions if self._config else None
        if self.found.is_live:
            return keys
        if regions and keys.keys() >= set(regions):
            return {region: keys[region] for region in regions}
        if self._table.get("SSEDescription") or self._table.get("SSESpecification", {}).get(
            "Enabled"
        ):
            known = f" It has {', '.join(keys.values())}." if keys else ""
            self.notes.append(f"Left out its KMS key: kms_keys needs one in each region.{known}")
        return {}

    def _name_the_rest(self, part: Part, whose: str) -> None:
        for member, value in part.items():
            if value and not _ACCOUNTED_FOR.fullmatch(member):
                reason = "the table keeps it" if self.found.is_live else _REASONS.get(member)
                self.notes.append(f"Left out {member}{whose}: {reason or 'it has no config key'}.")


def _choice(part: Part, member: str, *known: str) -> str:
    if (value := str(part[member]).strip().upper()) not in known:
        raise ValueError(f"its {member} is {part[member]!r}, and not {' or '.join(known)}")
    return value


def _number(part: Part, member: str) -> int:
    """0 if it is absent."""
    return round(float(part.get(member) or 0))


def _without_defaults(part: Part) -> Part:
    kept = {
        key: _without_defaults(value) if isinstance(value, dict) else value
        for key, value in part.items()
    }
    return {key: value for key, value in kept.items() if value}
