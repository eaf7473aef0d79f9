"""Kinds of schedule. Each draws its faults from a seed, and checks what is promised under them.

The oracles in `owners` and `data` check the promises that hold in every schedule. The first region,
`A`, always begins as the owner.
"""

from tests.lambdas.simulation.schedules.failover import (
    false_alarm,
    lost_owner,
    many_homes,
    sick_standbys,
    table_behind,
)
from tests.lambdas.simulation.schedules.forcing import forced_twice, returning_owner, returns_alone
from tests.lambdas.simulation.schedules.handovers import healthy_handover, planned
from tests.lambdas.simulation.schedules.reads import cut_off_standby, slow_replication
from tests.lambdas.simulation.schedules.storms import contended, half_upgraded, storm

SHARES = {
    storm: 12,
    contended: 12,
    planned: 15,
    healthy_handover: 1,
    returning_owner: 14,
    returns_alone: 1,
    forced_twice: 13,
    slow_replication: 8,
    cut_off_standby: 1,
    sick_standbys: 5,
    false_alarm: 4,
    lost_owner: 11,
    many_homes: 1,
    table_behind: 1,
    half_upgraded: 1,
}
"""How many of each hundred seeds play each kind."""
