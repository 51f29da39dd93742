"""Who may use the server, and errors in the form that OpenAI's clients read."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from espnet_chunkwise.errors import UserError
from espnet_chunkwise.server.settings import Access


class Refusal(Exception):
    def __init__(self, status: int, message: str):
        super().__init__(message)
        self.status = status


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def _check(request: web.Request, access: Access) -> None:
    origin = request.headers.get("Origin")
    try:
        host, origin_address = urlsplit(f"//{request.host}").hostname, urlsplit(origin or "").netloc
    except ValueError:
        raise Refusal(400, "the Host or Origin header is malformed") from None
    # A page whose own name was pointed at 127.0.0.1 would pass the Origin check below.
    known_hosts = [urlsplit(allowed).hostname for allowed in access.origins]
    if is_loopback(access.host) and not is_loopback(host) and host not in known_hosts:
        raise Refusal(403, "this server answers only as localhost; see --allow_origin")
    if origin is not None and origin_address != request.host and origin not in access.origins:
        raise Refusal(403, "pages from this origin may not connect; see --allow_origin")
    if access.token is not None and request.path.startswith("/v1/") and request.method != "OPTIONS":
        # A browser's WebSocket cannot set headers.
        given = request.query.get("token") or request.headers.get("Authorization", "")
        given_bytes = given.removeprefix("Bearer ").encode(errors="replace")
        if not hmac.compare_digest(given_bytes, access.token.encode()):
            raise Refusal(401, "a missing or wrong token")


def guard(access: Access) -> Middleware:
    @web.middleware
    async def middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            _check(request, access)
            response = web.Response() if request.method == "OPTIONS" else await handler(request)
        except (Refusal, UserError) as error:
            body = {"error": {"message": str(error), "type": "invalid_request_error"}}
            response = web.json_response(body, status=getattr(error, "status", 400))
        if request.headers.get("Origin") in access.origins and not response.prepared:
            response.headers["Access-Control-Allow-Origin"] = request.headers["Origin"]
            response.headers["Access-Control-Allow-Headers"] = "Authorization, *"
        return response

    return middleware
