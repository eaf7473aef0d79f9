"""Comparing what the code does with what was promised."""

import json
from fnmatch import fnmatchcase
from pathlib import Path

HERE = Path(__file__).parent
CONFIGS = HERE / "configs"

_COUNTERS = ("> step > N", "> revision > N")
"""Attributes whose values may rise, because a later release's handover may take more steps."""
_DEMANDS = ("> required", "> required arguments")
"""What a command demands of its user, which may fall."""


def promised(file, part):
    return json.loads((HERE / "promised" / f"{file}.json").read_text())[part]


def assert_kept(found, file, part):
    broken = list(differences(json.loads(json.dumps(found)), promised(file, part), part))
    assert not broken, "\n".join([f"promised/{file}.json is not kept:", *broken])


def differences(found, expected, path=""):
    """An object may gain members, a counter may rise and a demand may fall. Nothing else."""
    if isinstance(expected, dict) and isinstance(found, dict):
        for name, part in expected.items():
            if name in found:
                yield from differences(found[name], part, f"{path} > {name}")
            else:
                yield f"{path} > {name} is gone"
    elif isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        for position, pair in enumerate(zip(found, expected, strict=True)):
            yield from differences(*pair, f"{path} > {position}")
    elif not _is_kept(found, expected, path):
        yield f"{path} was {expected!r}, and is {found!r}"


def _is_kept(found, expected, path):
    if path.endswith(_COUNTERS) and type(found) is type(expected):
        return int(found) >= int(expected)
    if path.endswith(_DEMANDS) and isinstance(expected, int):
        return found <= expected
    return found == expected and isinstance(found, bool) == isinstance(expected, bool)


def as_set(names):
    """A set of names as an object, which `differences` allows to gain members."""
    return dict.fromkeys(sorted(names), True)


def not_allowed(requests, policy):
    """The (method, path) requests that neither the released policy nor an open route admits."""
    resources = [*promised("api", "policies")[policy], "GET/health", "GET/health/writes"]
    asked = {method + path for method, path in requests}
    return {each for each in asked if not any(fnmatchcase(each, rule) for rule in resources)}
