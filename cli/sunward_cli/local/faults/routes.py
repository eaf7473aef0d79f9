"""The `/_local` routes, which describe a local run, and cause or mend its faults."""

import re
from dataclasses import dataclass
from typing import Any

import orjson
from pydantic import TypeAdapter, ValidationError

from sunward.protocol import Code
from sunward_cli.local.faults.active import Faults
from sunward_cli.local.faults.base import BadFault
from sunward_cli.local.faults.kinds import AnyFault
from sunward_cli.local.http.messages import HttpRequest, HttpResponse, problem, refuse_method
from sunward_cli.targets import LOCAL_ADMIN_PATH

_FAULTS = re.compile(rf"{LOCAL_ADMIN_PATH}/faults(?:/([0-9]{{1,9}}))?")
_REQUESTED = TypeAdapter(list[AnyFault])


@dataclass
class LocalAdmin:
    description: dict[str, Any]
    faults: Faults

    def serve(self, request: HttpRequest) -> HttpResponse | None:
        """Answers a request for one of these routes. Returns None for any other path."""
        path = request.path.rstrip("/")
        if path == LOCAL_ADMIN_PATH:
            return refuse_method(request, "GET", "HEAD") or _json(self.description)
        if not (route := _FAULTS.fullmatch(path)):
            return None
        methods = ("DELETE",) if route[1] else ("GET", "HEAD", "POST", "DELETE")
        if refusal := refuse_method(request, *methods):
            return refusal
        if _may_be_from_a_web_page(request):
            detail = "Faults need Content-Type: application/json, and no Origin header."
            return problem(403, Code.FORBIDDEN, detail, "Use `sunward fault`.")
        try:
            if request.method == "POST":
                faults = self.faults.cause(_parse(request.body))
            elif request.method == "DELETE":
                faults = self.faults.mend(int(route[1]) if route[1] else None)
            else:
                faults = self.faults.active()
        except BadFault as error:
            return problem(400, "invalid_fault", *error.args)
        return _json(
            [
                {"number": number, "description": fault.description}
                | fault.model_dump(include={"region", "type"})
                for number, fault in faults.items()
            ]
        )


def _may_be_from_a_web_page(request: HttpRequest) -> bool:
    """Whether a browser could have sent the request for a web page.

    Any page can reach loopback. But a browser adds `Origin` to a page's cross-origin request, and
    preflights one whose body is JSON.
    """
    media_type = request.header("Content-Type").partition(";")[0].strip().lower()
    return bool(request.header("Origin")) or media_type != "application/json"


def _parse(body: bytes) -> list[AnyFault]:
    try:
        return _REQUESTED.validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "The body"
        raise BadFault(f"{where}: {first['msg']}.", "Use `sunward fault`.") from None


def _json(document: Any) -> HttpResponse:
    return HttpResponse(200, {"Content-Type": "application/json"}, orjson.dumps(document))
