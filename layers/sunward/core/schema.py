"""What the stages know about a table."""

import zlib
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

from botocore.exceptions import BotoCoreError, ClientError

KeyType = Literal["S", "N", "B"]


class KeyAttribute(NamedTuple):
    name: str
    type: KeyType


@dataclass(frozen=True)
class Keyed:
    """A table or an index."""

    name: str
    partition_key: KeyAttribute
    sort_key: KeyAttribute | None

    @cached_property
    def key(self) -> tuple[KeyAttribute, ...]:
        return (self.partition_key, self.sort_key) if self.sort_key else (self.partition_key,)


@dataclass(frozen=True)
class Index(Keyed):
    """`key` is what callers see. A sharded index has `shard_attribute` in its partition key too."""

    shards: int = 0
    """How many a query reads. 0 is an ordinary index."""
    write_shards: int = 0
    """How many writes are spread over. Fewer than `shards` only while it grows."""
    compound: bool = False
    """Its partition key has several attributes, whether or not Sunward shards it."""

    @cached_property
    def shard_attribute(self) -> str:
        return shard_attribute(self.name)

    def holds(self, item: Mapping[str, Container[str]]) -> bool:
        """An item older than an index may have its key with another type, and is not in it."""
        return all(kind in item.get(name, ()) for name, kind in self.key)


def shard_attribute(index: str) -> str:
    """Stored in users' items and index keys, so it never changes."""
    return f"_shard_{index}"


class Caching(NamedTuple):
    """How one table is cached. Times are in seconds."""

    enabled: bool = True
    item_ttl: float = 300
    """0 keeps an item until it is evicted or written."""
    query_ttl: float = 300
    """0 turns the query cache off."""
    keep_pages: bool = False
    """Writes leave pages alone, as with DAX."""


@dataclass(frozen=True)
class Table(Keyed):
    """A table, under the name DynamoDB knows it by."""

    arn: str
    indexes: Mapping[str, Index] = field(default_factory=dict)
    caching: Caching = field(default_factory=Caching)
    stamps_from_stream: bool = False
    """Whether the stream handler stamps items that were written around Sunward."""
    streamed: bool = True
    """Whether an invalidator follows its stream, which tells what index keys an item had."""
    generation: bytes = b""
    """For a table that was learned from DynamoDB: changes when it or an index is made again."""
    deleting: frozenset[str] = frozenset()
    """Indexes that still answer, but will stop."""
    shows_stamps: bool = False
    """It has sharded indexes that this client, having no config, treats as ordinary ones."""

    @cached_property
    def answer_suffix(self) -> str:
        """Keeps cached answers with stamps apart from those without."""
        return ":stamped" if self.shows_stamps else ""

    @cached_property
    def key_schema(self) -> bytes:
        return b"%08x:" % zlib.crc32(repr([tuple(part) for part in self.key]).encode())

    @cached_property
    def version(self) -> bytes:
        return self.generation and self.key_schema + self.generation

    @cached_property
    def sharded_indexes(self) -> tuple[Index, ...]:
        return tuple(index for index in self.indexes.values() if index.shards)

    @cached_property
    def stamps(self) -> frozenset[str]:
        """The attributes that callers never see."""
        return frozenset(index.shard_attribute for index in self.sharded_indexes)


class Catalog(Protocol):
    def get(self, name: str, /) -> Table | None:
        """The table that a request's `TableName` means, or None if Sunward leaves it alone."""


def if_describable(catalog: Catalog, name: str) -> Table | None:
    """For a use that can do without: it is no reason to fail a request."""
    try:
        return catalog.get(name)
    except (BotoCoreError, ClientError):
        return None
