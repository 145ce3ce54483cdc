"""Has Azure evaluate a template without deploying it."""

from armproxy import Context, Request, Response, text_at, with_value
from armproxy_rules.templates.modules import list_at

# Older versions do not say when they leave a module out.
_API_VERSION = "2025-04-01"


async def ask_what_if(request: Request, context: Context, seconds: float) -> Response:
    """Under the same name and with the same parameters, since resources are named from them."""
    assert request.resource
    body = {k: v for k, v in request.json.items() if k.lower() in ("location", "properties")}
    body = with_value(body, "/properties/whatIfSettings", {"resultFormat": "FullResourcePayloads"})
    version = max(_API_VERSION, request.api_version or "")
    url = f"{request.resource.path}/whatIf?api-version={version}"
    return await context.what_if(url, body, seconds)


def skips_a_module(reply: Response) -> bool:
    codes = (text_at(one, "/code") for one in list_at(reply.json, "/properties/diagnostics"))
    return any(code.lower().startswith("nesteddeployment") for code in codes)
