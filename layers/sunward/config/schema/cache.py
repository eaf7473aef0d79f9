"""The `[cache]` section, and each table's."""

from typing import Annotated, Literal

from pydantic import Field

from sunward.config.schema.fields import Folded, Section, Ttl, matching

SMALLEST_NODE_TYPES = {"valkey": "cache.t4g.micro", "dax": "dax.t3.small"}
DEFAULT_NODES = {"valkey": 2, "dax": 3}


class CacheConfig(Section):
    engine: Annotated[Literal["valkey", "dax", "none"], Folded] = "valkey"
    node_type: (
        Annotated[
            str,
            Folded,
            matching(
                r"(cache|dax)\.[a-z0-9]+\.[a-z0-9]+",
                'give a type such as "cache.t4g.micro", or "dax.t3.small" for DAX',
            ),
        ]
        | None
    ) = None
    nodes: Annotated[int, Field(ge=1)] | None = None
    """In each node group: a primary, and the rest as read replicas."""
    node_groups: Annotated[int, Field(ge=1)] = 1
    """More than one is cluster mode."""
    item_ttl: Ttl = 300
    query_ttl: Ttl = 300
    settle: Annotated[float, Field(ge=0, le=60)] = 2
    timeout: Annotated[float, Field(ge=0.01, le=5)] = 0.5
    read_from_replicas: bool = False
    required_for_writes: bool = False

    @property
    def chosen_node_type(self) -> str:
        return self.node_type or SMALLEST_NODE_TYPES[self.engine]

    @property
    def chosen_nodes(self) -> int:
        return self.nodes or DEFAULT_NODES[self.engine]


class TableCacheConfig(Section):
    enabled: bool = True
    item_ttl: Ttl | None = None
    query_ttl: Ttl | None = None
    keep_pages: bool = False
