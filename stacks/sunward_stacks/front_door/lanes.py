"""Which names are steered by which health check."""

from typing import NamedTuple

from sunward.config import Config


class Lane(NamedTuple):
    id: str
    accesses: tuple[str, ...]
    """Of the names that it carries."""
    health_path: str

    @property
    def balancer_output(self) -> str:
        return f"{self.id}BalancerArn"


OWNER = Lane("Owner", ("write",), "/health/writes")


def lanes(config: Config) -> list[Lane]:
    """Where no one region takes every write, both names may share a lane."""
    if config.has_moving_primary:
        return [OWNER, Lane("Healthy", ("read",), "/health")]
    return [Lane("Healthy", ("write", "read"), "/health")]
