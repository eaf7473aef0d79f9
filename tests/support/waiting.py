import time


def eventually(check, seconds=20, clock=None):
    """The first truthy result of `check`. The limit only ends a broken test.

    A `clock` is moved past any timer between tries, so that only real work is waited for.
    """
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
        if clock:
            clock.sleep(20)
    return result
