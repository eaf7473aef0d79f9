from contextlib import closing, contextmanager

from sunward_cli.local.dynamodb.emulator import Emulator


@contextmanager
def running_emulator(directory):
    with (directory / "log").open("wb") as log, closing(Emulator(directory, log)) as emulator:
        emulator.wait_until_ready()
        yield emulator
