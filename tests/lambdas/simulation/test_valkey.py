"""The simulation's stand-in for Valkey answers as a real server does."""

import random

from sunward.stages.cache.invalidation import Deletion, NewMark, commands_for, revise_command
from sunward.stages.cache.keys import FORWARDED, HOLD
from tests.lambdas.simulation.valkey import Valkey
from tests.support.actors import Clock


def test_the_twins_of_the_scripts_leave_the_same_markers(server):
    chance, twin = random.Random(1), Valkey(Clock())
    read = [("MGET", "token" + HOLD, "token" + FORWARDED)]
    for step in range(60):
        ((hold, _),) = twin.run(read)
        if hold and chance.random() < 0.6:
            line = chance.choice([*hold.splitlines(), b"an outdated line"])
            commands = [revise_command("token", [line, chance.choice([b"", line + b"0"])])]
        else:
            mark = NewMark(chance.choice("ab"), chance.choice("xy"), step, step + 5)
            commands = commands_for([Deletion("token", 0, 600, (mark,))], 0)
        replies = [server.command(*command) for command in commands + read]
        assert twin.run(commands + read)[-1] == replies[-1]
