"""Reading `sunward.toml`. Functions never import this package, and the layer omits it."""

from sunward.config.loading import ConfigError, load
from sunward.config.schema import Config

__all__ = ["Config", "ConfigError", "load"]
