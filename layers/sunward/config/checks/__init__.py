"""Rules that span several keys: conflicts, which are errors, and advice, which is not."""

from sunward.config.checks.advice import Advice, advise
from sunward.config.checks.conflicts import all_conflicts
from sunward.config.checks.hot_keys import Cure, HotKey, cure_for
