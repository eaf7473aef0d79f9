"""What a process runs with: its settings, its metrics, and the pipeline built from them."""

from sunward.runtime.metrics import NAMESPACE, EmbeddedMetrics, write_line
from sunward.runtime.pipeline import TIMEOUTS, Assembly
from sunward.runtime.settings import (
    CACHE_IAM_VARIABLE,
    CACHE_READER_URL_VARIABLE,
    CACHE_URL_VARIABLE,
    FILE_NAME,
    FILE_VARIABLE,
    MAX_REPLICATION_WAIT,
    PRIMARY,
    RECOVERY_VARIABLE,
    SIGN_IN_ROLE_VARIABLE,
    TABLE_ARN_PREFIX_VARIABLE,
    CacheSettings,
    Schedule,
    Settings,
    load_settings,
)
