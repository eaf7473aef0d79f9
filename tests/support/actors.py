"""Simulated time, on which ordinary blocking code runs.

An actor is a function that runs in a greenlet until it sleeps. The clock then jumps to the moment
when the next actor wakes.
"""

import heapq
import itertools
import math
from contextlib import suppress
from functools import partial

from greenlet import getcurrent, greenlet


class Crash(BaseException):
    """Ends an actor as if its process were killed. No code under test catches this."""


class Clock:
    def __init__(self, now=0.0):
        self.now = now
        self._due = []
        self._order = itertools.count()
        self._runner = getcurrent()
        self._idle = []
        """Greenlets whose actors have ended. Making a new one takes several system calls."""

    def call(self, callback, after):
        """Calls a function that never sleeps, in `after` seconds."""
        heapq.heappush(self._due, (self.now + after, next(self._order), callback))

    def start(self, action, after=0.0):
        """Starts an actor in `after` seconds."""
        self.call(partial(self.begin, action), after)

    def sleep(self, seconds):
        if self._due and self._due[0][0] <= self.now + seconds:
            self.call(getcurrent().switch, seconds)
            self._runner.switch()
        else:  # nothing else happens meanwhile
            self.now += seconds

    def suspend(self):
        """Stops the calling actor until its greenlet is switched to."""
        self._runner.switch()

    def run(self):
        """Runs until every actor has ended. An actor's exception is raised from here."""
        while self._due:
            self.now, _, callback = heapq.heappop(self._due)
            callback()
        while self._idle:
            self._idle.pop().switch(None)

    def begin(self, action):
        """Starts an actor at once. Only a callback may do so."""
        (self._idle.pop() if self._idle else greenlet(self._work, self._runner)).switch(action)

    def _work(self, action):
        while action:
            action()
            self._idle.append(getcurrent())
            action = self._runner.switch()


class Event:
    """Like `threading.Event`, for actors."""

    def __init__(self, clock):
        self._clock = clock
        self._waiting = []
        self._is_set = False

    def is_set(self):
        return self._is_set

    def set(self):
        self._is_set = True
        for actor in self._waiting:
            self._clock.call(partial(self._wake, actor), 0)

    def wait(self, timeout=None):
        if not self._is_set:
            self._waiting.append(getcurrent())
            if timeout not in (None, math.inf):
                self._clock.call(partial(self._wake, getcurrent()), max(timeout, 0))
            self._clock.suspend()
        return self._is_set

    def _wake(self, actor):
        if actor in self._waiting:
            self._waiting.remove(actor)
            actor.switch()


class Thread:
    """Like `threading.Thread`, for actors."""

    def __init__(self, clock, group=None, target=None, name=None, args=(), daemon=None):
        self._clock = clock
        self._target = partial(target, *args)
        self._has_begun = False
        self._ended = Event(clock)

    def start(self):
        self._clock.call(self._begin, 0)

    def join(self):
        if self._has_begun:
            self._ended.wait()
        else:  # running it here saves a switch
            self._run()

    def _begin(self):
        if not self._has_begun:
            self._clock.begin(self._run)

    def _run(self):
        self._has_begun = True
        with suppress(Crash):
            self._target()
        self._ended.set()
