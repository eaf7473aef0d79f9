"""The stage that owns retries, and paces what is being throttled."""

from sunward.stages.throttling.stage import ThrottleStage
