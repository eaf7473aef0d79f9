"""What a process runs with: its settings, its metrics, and the pipeline built from them."""

from sunward.runtime.metrics import NAMESPACE, EmbeddedMetrics, write_line
from sunward.runtime.pipeline import (
    TIMEOUTS,
    OpenCache,
    build_pipeline,
    open_cache,
    open_control_table,
    open_dynamodb,
    open_ownership,
    throttled,
)
from sunward.runtime.settings import (
    CACHE_IAM_VARIABLE,
    CACHE_READER_URL_VARIABLE,
    CACHE_URL_VARIABLE,
    FILE_NAME,
    FILE_VARIABLE,
    RECOVERY_VARIABLE,
    SIGN_IN_ROLE_VARIABLE,
    TABLE_ARN_PREFIX_VARIABLE,
    Settings,
    load_settings,
)
