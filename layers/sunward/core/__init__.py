"""What every other part shares: requests, replies, values, typed errors, options and the clock."""

from sunward.core import wire
from sunward.core.batches import (
    UNPROCESSED,
    absorb,
    add_capacity,
    add_requests,
    add_zero_capacity,
    halves,
    singly,
)
from sunward.core.clock import SYSTEM_CLOCK, Clock, Stopwatch
from sunward.core.concurrency import after_fork, concurrently
from sunward.core.diagnosis import Diagnosis, Limit, diagnose, remedy
from sunward.core.errors import (
    MALFORMED,
    THROTTLING_CODES,
    AccessDenied,
    CacheUnavailable,
    ConditionFailed,
    ExpiredToken,
    HandingOver,
    InvalidRequest,
    Refusal,
    RegionUnavailable,
    ReturnValuesTooLarge,
    TableNotFound,
    TransactionConflict,
    TypedError,
    WrongOwner,
    client_error,
    code_of,
    details,
    is_throttle,
    may_have_applied,
    message_of,
    never_sent,
    status_of,
    throttled_entries,
    typed_error,
)
from sunward.core.expressions import (
    MAX_EXPRESSION_LENGTH,
    also_projecting,
    assigned_value,
    queried_partition,
    unused_placeholder,
    with_placeholders,
)
from sunward.core.modes import Engine, WriteMode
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
from sunward.core.options import (
    MAX_REPLICATION_WAIT,
    Cache,
    CacheOptions,
    RoutingOptions,
    TableCache,
    TableOptions,
    caching_of,
    values_of,
)
from sunward.core.pipeline import (
    CONTEXT_PARAMETER,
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
    Catalog,
    FixedCatalog,
    Index,
    KeyAttribute,
    Keyed,
    KeyType,
    Table,
    aliases_of,
    if_describable,
    shard_attribute,
)
from sunward.core.sockets import bound_session, bound_socket, capped_timeout, until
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
