"""The stage that keeps hidden attributes from callers."""

from collections.abc import Mapping

from botocore.exceptions import ClientError

from sunward.core.errors import details
from sunward.core.hidden import hide
from sunward.core.operations import tables_in
from sunward.core.pipeline import KEEP_STAMP, Reply, Request, Stage
from sunward.core.versions import VERSION, version_of


class HidingStage:
    def __init__(self, following: Stage, hidden: Mapping[str, frozenset[str]]) -> None:
        """`hidden` has the attributes' names, by table."""
        self._following = following
        self._hidden = hidden

    def send(self, request: Request) -> Reply:
        hidden = {each for name in tables_in(request.params) for each in self._hidden.get(name, ())}
        if not hidden:
            return self._following.send(request)
        try:
            reply = self._following.send(request)
        except ClientError as error:
            hide(details(error), hidden)
            raise
        if VERSION in hidden and "Item" in reply.response:
            # A forwarded read has its version already, unless the owner does not hide it yet.
            reply.version = version_of(reply.response["Item"]) or reply.version
        last_key = KEEP_STAMP in request.params and reply.response.pop("LastEvaluatedKey", None)
        hide(reply.response, hidden)
        if last_key:
            reply.response["LastEvaluatedKey"] = last_key
        return reply
