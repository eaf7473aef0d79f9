"""Taking a condition out of the real code, to see that a simulation notices."""

import inspect
import textwrap


def rewrite(monkeypatch, function, old, new):
    source, made = textwrap.dedent(inspect.getsource(function)), {}
    assert old in source
    exec(source.replace(old, new), function.__globals__, made)
    monkeypatch.setattr(function, "__code__", made[function.__name__].__code__)
