"""The part of DynamoDB's expressions that the simulation needs. It shares no code with Sunward."""

import operator
import re
from functools import cache

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TERM = re.compile(r"(attribute_\w+)\(([#\w]+)\)|([#\w]+) (<>|[<>]?=|[<>]) (:\w+)|AND|OR|NOT")
_CLAUSE = re.compile(r"(SET|ADD) (.*?)(?= SET | ADD |$)")


def holds(params, item):
    """Whether the request's condition, if it has one, holds for the item."""
    if not (condition := params.get("ConditionExpression")):
        return True
    names = params.get("ExpressionAttributeNames", {})
    values = params.get("ExpressionAttributeValues")
    return _compiled(condition)(lambda name: item.get(names.get(name, name)), values)


@cache
def _compiled(condition):
    def python(term):
        function, path, name, comparison, value = term.groups()
        if function:
            return f"(get({path!r}) is {'not ' * (function == 'attribute_exists')}None)"
        if name:
            return f"compare(get({name!r}), {comparison!r}, values[{value!r}])"
        return term[0].lower()

    return eval(f"lambda get, values: {_TERM.sub(python, condition)}", {"compare": _compare})


def _compare(stored, comparison, given):
    if stored and "N" in stored and "N" in given:
        stored, given = float(stored["N"]), float(given["N"])
    if comparison in ("=", "<>"):
        return (stored == given) == (comparison == "=")
    return stored is not None and _COMPARISONS[comparison](stored, given)


def updated(params, item):
    """A copy of the item, after an update that sets values, or adds to numbers and string sets."""
    names, item = params.get("ExpressionAttributeNames", {}), {**item, **params["Key"]}
    for action, assignments in _CLAUSE.findall(params["UpdateExpression"]):
        for assignment in assignments.split(", "):
            name, *_, placeholder = assignment.split()
            name, value = names.get(name, name), params["ExpressionAttributeValues"][placeholder]
            if action == "ADD" and name in item and "N" in value:
                value = {"N": str(int(item[name]["N"]) + int(value["N"]))}
            elif action == "ADD" and name in item:
                value = {"SS": sorted({*item[name]["SS"], *value["SS"]})}
            item[name] = value
    return item
