"""The global tables, and access to them."""

from sunward_stacks.data.access import (
    ITEM_ACTIONS,
    Replica,
    control_table_reading,
    ownership_access,
    table_arn_prefix,
)
from sunward_stacks.data.stack import DataStack
from sunward_stacks.data.stamping import backfill_access, stream_stamp_access
