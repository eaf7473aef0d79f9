"""Rules that span several keys: conflicts, which are errors, and advice, which is not."""

from sunward.config.checks.advice import Advice, advice
from sunward.config.checks.conflicts import conflicts
