"""What every other part shares: requests, replies, values, typed errors, options and the clock."""

from sunward.core import sockets, wire
from sunward.core.batches import (
    UNPROCESSED,
    absorb,
    add_capacity,
    add_requests,
    add_zero_capacity,
    halves,
    singly,
)
from sunward.core.clock import Stopwatch
from sunward.core.concurrency import after_fork, concurrently
from sunward.core.diagnosis import Diagnosis, Limit, diagnose, remedy
from sunward.core.errors import (
    CACHE_UNAVAILABLE,
    HANDING_OVER,
    MALFORMED,
    REFUSALS,
    REGION_UNAVAILABLE,
    THROTTLING_CODES,
    WRONG_OWNER,
    code_of,
    details,
    is_throttle,
    may_have_applied,
    message_of,
    never_sent,
    refusal,
    status_of,
    throttled_entries,
    unavailable,
)
from sunward.core.expressions import (
    MAX_EXPRESSION_LENGTH,
    also_projecting,
    assigned_value,
    queried_partition,
    unused_placeholder,
    with_placeholders,
)
from sunward.core.operations import (
    READS,
    SERVED,
    WRITES,
    Write,
    bare_name,
    keys_in,
    reads_in,
    rewrite_writes,
    tables_in,
    writes_in,
)
from sunward.core.pipeline import (
    MAX_CONCURRENT_REQUESTS,
    Counters,
    Meter,
    Params,
    Reply,
    Request,
    Stage,
    unmetered,
)
from sunward.core.schema import (
    Caching,
    Catalog,
    Index,
    KeyAttribute,
    Keyed,
    KeyType,
    Table,
    if_describable,
    shard_attribute,
)
from sunward.core.sockets import bound, shortened, until
from sunward.core.values import (
    Item,
    Value,
    canonical_number,
    identity,
    is_as_stored,
    item_size,
    key_bytes,
    sort_order,
)
from sunward.core.wire import to_base64
