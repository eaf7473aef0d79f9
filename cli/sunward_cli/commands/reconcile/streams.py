"""Reading every record of a table's stream, up to a given time."""

import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from botocore.exceptions import ClientError

from sunward.core import Clock, Item, Params, code_of, concurrently

RETENTION_SECONDS = 24 * 3600

EMPTY_PAGES = 200
"""Nothing marks the end of an open shard, and pages before it may be empty. This many in a row
count as the end. If that is wrong, the other region's stream has changes that this one lacks."""

_READERS = 8
_LISTINGS = 5
"""A shard that has just split may be listed before its children are."""
_MAX_RESTARTS = 10

_LOST_POSITION = ("ExpiredIteratorException", "TrimmedDataAccessException")


class Unreadable(Exception):
    """Its text is the cause."""


class Record(NamedTuple):
    position: str
    """Sorts one item's records in order, whichever shards they are in."""
    at: int
    """In seconds, rounded down."""
    key: Item
    old: Item | None
    new: Item | None


class Stream:
    def __init__(self, client: Any, table: Params, clock: Clock) -> None:
        """`client` is for DynamoDB Streams, and `table` is from `DescribeTable`."""
        view = table.get("StreamSpecification", {}).get("StreamViewType")
        if view != "NEW_AND_OLD_IMAGES" or "LatestStreamArn" not in table:
            raise Unreadable("it has no stream with both images")
        self._client = client
        self._arn = table["LatestStreamArn"]
        self._clock = clock
        self._failed = threading.Event()
        self._generations: dict[str, int] = {}
        self._closed: set[str] = set()
        self._done: set[str] = set()
        self.created_at = 0.0

    @property
    def progress(self) -> tuple[int, int]:
        """Shards read, and shards known."""
        return len(self._done), len(self._generations)

    def read(self, until: int, take: Callable[[list[Record]], None]) -> None:
        """`take` is called on several threads, in no order, and may get a record twice."""
        ended: set[str] = set()

        def read_shard(shard: str) -> None:
            try:
                if self._read_shard(shard, until, take):
                    ended.add(shard)
            except BaseException:
                self._failed.set()
                raise
            self._done.add(shard)
            take([])

        fruitless = 0
        while True:
            parents = self._list_shards()
            if unread := [shard for shard in parents if shard not in self._done]:
                concurrently(read_shard, unread, _READERS)
                fruitless = 0
            if (ended & parents.keys()) <= set(parents.values()):
                return
            if (fruitless := fruitless + 1) == _LISTINGS:
                raise Unreadable("a shard of its stream has ended, and none follows it")
            self._clock.sleep(0 if unread else 1)

    def _list_shards(self) -> dict[str, str | None]:
        """Each shard's parent. An item's records go on in one of a shard's children."""
        parents: dict[str, str | None] = {}
        after: Params = {}
        while True:
            page = self._client.describe_stream(StreamArn=self._arn, **after)["StreamDescription"]
            for each in page["Shards"]:
                parents[each["ShardId"]] = each.get("ParentShardId")
                if "EndingSequenceNumber" in each["SequenceNumberRange"]:
                    self._closed.add(each["ShardId"])
            if not (last := page.get("LastEvaluatedShardId")):
                break
            after = {"ExclusiveStartShardId": last}
        self.created_at = page["CreationRequestDateTime"].timestamp()
        for shard in parents:
            self._generation(shard, parents)
        return parents

    def _generation(self, shard: str | None, parents: dict[str, str | None]) -> int:
        if shard in parents and shard not in self._generations:
            self._generations[shard] = self._generation(parents[shard], parents) + 1
        return self._generations.get(shard or "", 0)

    def _read_shard(self, shard: str, until: int, take: Callable[[list[Record]], None]) -> bool:
        """Returns whether the shard ended before `until`, so that its children matter."""
        empty = 0
        for page in self._pages(shard):
            records = [self._record(shard, each["dynamodb"]) for each in page]
            take([each for each in records if each.at <= until])
            empty = 0 if records else empty + 1
            if self._failed.is_set() or (records and records[0].at > until):
                return False
            if empty >= EMPTY_PAGES and shard not in self._closed:
                return False
        return True

    def _pages(self, shard: str) -> Iterator[list[Params]]:
        """Starts again if the position is lost: the oldest records expire as they are read."""
        start = {"StreamArn": self._arn, "ShardId": shard, "ShardIteratorType": "TRIM_HORIZON"}
        for _ in range(_MAX_RESTARTS):
            try:
                iterator = self._client.get_shard_iterator(**start).get("ShardIterator")
                while iterator:
                    page = self._client.get_records(ShardIterator=iterator)
                    yield page["Records"]
                    iterator = page.get("NextShardIterator")
                return
            except ClientError as error:
                if code_of(error) == "ResourceNotFoundException" and shard in self._closed:
                    return  # the whole shard has expired
                if code_of(error) not in _LOST_POSITION:
                    raise
        raise Unreadable("its records expire faster than they can be read")

    def _record(self, shard: str, change: Params) -> Record:
        return Record(
            f"{self._generations[shard]:04}.{change['SequenceNumber']:0>40}",
            int(change["ApproximateCreationDateTime"].timestamp()),
            change["Keys"],
            change.get("OldImage"),
            change.get("NewImage"),
        )
