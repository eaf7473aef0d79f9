"""Browsable API docs, from the copy of Swagger UI that Powertools ships. They need no network."""

from functools import cache
from importlib.resources import files

from sunward_cli.local.http.messages import HttpRequest, HttpResponse, refuse_method

_PAGE = b"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>Sunward API</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="/docs/swagger-ui.min.css">
<div id="docs"></div>
<script src="/docs/swagger-ui-bundle.min.js"></script>
<script>
  SwaggerUIBundle({
    url: "/openapi.json", dom_id: "#docs", validatorUrl: null, tryItOutEnabled: true
  });
</script>
</html>
"""


def serve(request: HttpRequest) -> HttpResponse | None:
    page = _pages().get(request.path.rstrip("/"))
    return page and (refuse_method(request, "GET", "HEAD") or page)


@cache
def _pages() -> dict[str, HttpResponse]:
    assets = files("aws_lambda_powertools") / "event_handler" / "openapi" / "swagger_ui"
    content = {
        "/docs": ("html", _PAGE),
        **{
            f"/docs/{name}": (kind, (assets / name).read_bytes())
            for name, kind in (
                ("swagger-ui.min.css", "css"),
                ("swagger-ui-bundle.min.js", "javascript"),
            )
        },
    }
    return {
        path: HttpResponse(200, {"Content-Type": f"text/{kind}; charset=utf-8"}, body)
        for path, (kind, body) in content.items()
    }
