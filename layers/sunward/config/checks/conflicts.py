"""Rules that span several keys. Each message names the key, the value and the fix."""

from collections.abc import Iterator

from sunward.config.checks.cache import cache_conflicts
from sunward.config.checks.quorum import quorum_conflicts
from sunward.config.checks.routing import routing_conflicts, unlisted
from sunward.config.fields import KEY_TYPES, if_valid
from sunward.config.schema import (
    MAX_PROJECTED_ATTRIBUTES,
    Capacity,
    Config,
    IndexConfig,
    KeyedConfig,
    TableConfig,
    Throughput,
)
from sunward.core.schema import KeyAttribute, shard_attribute
from sunward.core.versions import VERSION

_TYPE_WORDS = {code: word for word, code in KEY_TYPES.items()}


def all_conflicts(config: Config) -> Iterator[str]:
    sections = (routing_conflicts, quorum_conflicts, cache_conflicts, _tables)
    for rule in (_regions, _stack_names, _table_names, *sections):
        with if_valid:
            yield from rule(config)


def _regions(config: Config) -> Iterator[str]:
    with if_valid:
        if config.data_region:
            yield from unlisted(config, "data_region", config.data_region)
    for region, zones in config.network.zones.items():
        yield from unlisted(config, "network.zones", region)
        for zone in zones:
            if zone[:-1] != region:
                yield (
                    f'network.zones.{region} has "{zone}", a zone of another region: '
                    f'give one such as "{region}{zone[-1]}"'
                )


def _stack_names(config: Config) -> Iterator[str]:
    name = config.region_stack_name(config.tables_region)
    if name == config.data_stack_name or (
        name == config.front_door_stack_name and config.routing.domain
    ):
        yield f'region_stack gives "{name}", a stack that the regions share: choose another name'


def _table_names(config: Config) -> Iterator[str]:
    users = {
        config.control_table_name: "Sunward's control table",
        config.quorum_table_name: "Sunward's quorum table",
    }
    for name, table in config.tables.items():
        with if_valid:
            physical = config.physical_name(name)
            if physical != name and physical in config.tables:
                yield (
                    f"tables.{physical} has the name that DynamoDB knows tables.{name} by: "
                    "rename one"
                )
            if physical in users:
                yield f'tables.{name} and {users[physical]} are both "{physical}": keep one'
            users[physical] = f"tables.{name}"
            if table.existing == f"{config.name}-{name}" and config.sandbox:
                yield (
                    f'tables.{name}.existing = "{physical}" may be this sandbox\'s own table, '
                    "which the deploy would delete: first deploy once without sandbox"
                )


def _tables(config: Config) -> Iterator[str]:
    for name, table in config.tables.items():
        where = f"tables.{name}"
        keys = (_distinct_keys, _key_types, _ttl, _version_attribute)
        for rule in (*keys, _projections, _stamping, _table_capacity):
            with if_valid:
                yield from rule(where, table)
        with if_valid:
            for index in table.indexes:
                yield from _index(f"{where}.indexes.{index}", table, index)


def _distinct_keys(where: str, keyed: KeyedConfig) -> Iterator[str]:
    if keyed.sort_key and keyed.sort_key.name == keyed.partition_key.name:
        yield (
            f"{where}.sort_key = {keyed.sort_key.name!r} is also the partition_key: "
            "choose another attribute, or drop sort_key"
        )


def _keys(table: TableConfig) -> Iterator[tuple[str, KeyAttribute]]:
    """Yields (index name, attribute) for each valid key. The table's own keys have the name ""."""
    sections: dict[str, KeyedConfig] = {"": table}
    with if_valid:
        sections |= table.indexes
    for index, keyed in sections.items():
        with if_valid:
            yield index, keyed.partition_key
        with if_valid:
            if keyed.sort_key:
                yield index, keyed.sort_key


def _key_types(where: str, table: TableConfig) -> Iterator[str]:
    types: dict[str, str] = {}
    for index, (attribute, kind) in _keys(table):
        if types.setdefault(attribute, _TYPE_WORDS[kind]) != _TYPE_WORDS[kind] and index:
            yield (
                f"{where}.indexes.{index} makes {attribute!r} a {_TYPE_WORDS[kind]}, but it is "
                f"a {types[attribute]} in another key: give it one type"
            )


def _ttl(where: str, table: TableConfig) -> Iterator[str]:
    if any(key.name == table.ttl_attribute and key.type != "N" for _, key in _keys(table)):
        yield (
            f"{where}.ttl_attribute = {table.ttl_attribute!r} is a key that is not a number, "
            "so nothing would expire: choose an attribute that holds epoch seconds"
        )


def _version_attribute(where: str, table: TableConfig) -> Iterator[str]:
    if table.versioned and _uses(table, VERSION):
        yield f"{where}.versioned keeps versions in {VERSION!r}, which the table uses: rename that"


def _uses(table: TableConfig, attribute: str) -> bool:
    return any(key.name == attribute for _, key in _keys(table)) or attribute == table.ttl_attribute


def _projections(where: str, table: TableConfig) -> Iterator[str]:
    projections = [index.projection for index in table.indexes.values()]
    projected = sum(len(names) for names in projections if isinstance(names, list))
    if projected > MAX_PROJECTED_ATTRIBUTES:
        yield (
            f"{where}.indexes project {projected} attributes by name, and DynamoDB allows "
            f'{MAX_PROJECTED_ATTRIBUTES}: use projection = "all" for some'
        )


def _stamping(where: str, table: TableConfig) -> Iterator[str]:
    if "stamp_from_stream" in table.model_fields_set and not table.sharded_indexes:
        yield f"{where}.stamp_from_stream means nothing, as no index has shards: remove it"


def _index(where: str, table: TableConfig, name: str) -> Iterator[str]:
    index = table.indexes[name]
    for rule in (_distinct_keys, _write_shards, _expected_writes):
        with if_valid:
            yield from rule(where, index)
    with if_valid:
        if index.shards:
            yield from _shard_attribute(where, table, shard_attribute(name))
    with if_valid:
        yield from _capacity(f"{where}.capacity", index.capacity, table.capacity)


def _write_shards(where: str, index: IndexConfig) -> Iterator[str]:
    if index.write_shards and index.write_shards > (index.shards or 0):
        yield (
            f"{where}.write_shards = {index.write_shards} would put items where no query looks: "
            "set shards to that or more, or remove write_shards"
        )


def _expected_writes(where: str, index: IndexConfig) -> Iterator[str]:
    if (index.expected_writes is None) != (index.busiest_key_share is None):
        yield f"{where} needs both expected_writes and busiest_key_share: set both, or neither"


def _shard_attribute(where: str, table: TableConfig, hidden: str) -> Iterator[str]:
    if len(hidden) > 255:
        yield f"{where} is too long a name to shard: shorten it by {len(hidden) - 255} characters"
    if _uses(table, hidden):
        yield f"{where} keeps its shard in {hidden!r}, which the table uses too: rename one"


def _table_capacity(where: str, table: TableConfig) -> Iterator[str]:
    capacity, where = table.capacity, f"{where}.capacity"
    yield from _capacity(where, capacity, capacity)
    for kind in ("reads", "writes") if capacity.mode == "provisioned" else ():
        with if_valid:
            if None in (getattr(capacity, f"min_{kind}"), getattr(capacity, f"max_{kind}")):
                yield (
                    f"{where} is provisioned, and scales between min_{kind} and max_{kind}: "
                    "set both"
                )


def _capacity(where: str, own: Throughput, tables: Capacity) -> Iterator[str]:
    """Only for the keys that a section sets itself. An index takes the rest from its table."""
    if tables.mode == "on-demand":
        for key in ("min_reads", "min_writes", "target_utilization"):
            with if_valid:
                if key in own.model_fields_set:
                    yield (
                        f"{where}.{key} = {getattr(own, key)} means nothing on demand: "
                        'remove it, or give the table capacity.mode = "provisioned"'
                    )
        return
    for low_key, high_key in (("min_reads", "max_reads"), ("min_writes", "max_writes")):
        with if_valid:
            own_low, own_high = getattr(own, low_key), getattr(own, high_key)
            low, high = own_low or getattr(tables, low_key), own_high or getattr(tables, high_key)
            if not (low and high and low > high):
                continue
            if own_low:
                whose = "" if own_high else "the table's "
                yield (
                    f"{where}.{low_key} = {low} is above {whose}{high_key} = {high}: "
                    f"lower it, or set a higher {high_key}"
                )
            elif own_high:
                yield (
                    f"{where}.{high_key} = {high} is below the table's {low_key} = {low}: "
                    f"raise it, or give the index a lower {low_key}"
                )
