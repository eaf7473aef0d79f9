"""The stages that make a sharded index look like an ordinary one."""

from sunward.stages.sharding.stage import HideStampsStage, ShardStage, hide_stamps
from sunward.stages.sharding.stamps import Stamper
