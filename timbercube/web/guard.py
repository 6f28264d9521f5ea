"""Who may ask: the token, the host name, other sites' pages, and the size of a body."""

import ipaddress
import re
from collections.abc import Sequence
from urllib.parse import quote, unquote, urlencode, urlsplit

from fastapi import HTTPException, Request, Response
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from timbercube.web.sign_in import SIGN_IN, cookie_token, sign_in_page
from timbercube.web.users import OPERATOR, User, Users

MAX_BODY_BYTES = 32 * 2**20
CONTENT_POLICY = "default-src 'self'; img-src 'self' data: https://tile.openstreetmap.org; frame-ancestors 'none'"
_HEADERS = {
    "Content-Security-Policy": CONTENT_POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # The page's own URL may hold the token, and the base map's server must not learn it.
    "Referrer-Policy": "strict-origin",
    # The same URL means another map once the cube or a run is replaced, and no proxy may keep one user's answer.
    "Cache-Control": "private, no-cache",
}
_OPEN_PATHS = ("/healthz", SIGN_IN)
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """A request that passes has its `user`, and the `token` that it gave, in its scope.

    A map key opens only `map_routes`. The application must try those before its other routes.
    """

    def __init__(self, app: ASGIApp, users: Users, map_routes: Sequence[BaseRoute]) -> None:
        self.app, self.users, self.map_routes = app, users, map_routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        # Routing on the escaped path keeps an id whole, and escaped in the URLs that TiTiler builds from it.
        segments = scope["raw_path"].decode(errors="replace").split("/")
        scope["path"] = path = "/".join(quote(unquote(segment), safe=",") for segment in segments)
        received = 0

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            _check_size(received := received + len(message.get("body", b"")))
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            self._admit(scope, is_open=path in _OPEN_PATHS or path.startswith("/static/"))
        except HTTPException as refusal:
            return await _answer(Request(scope), refusal)(scope, receive, marked)
        return await self.app(scope, limited, marked)

    def _admit(self, scope: Scope, is_open: bool) -> None:
        if self.users.need_token:
            _follow_proxy(scope)
        request = Request(scope)
        if not self.users.need_token:
            _check_local(request)
            scope["user"], scope["token"] = OPERATOR, ""
        if _from_another_site(request):
            raise HTTPException(403, "Pages of other sites may not use this server. Open its own page.")
        if self.users.need_token and not is_open:
            self._identify(request)
        _check_same_user(request)
        _check_size(int(request.headers.get("content-length", 0)))

    def _identify(self, request: Request) -> None:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        in_header = [bearer] if scheme.lower() == "bearer" else []
        in_url = _readings(request.query_params.get("token", ""))
        in_cookie = [cookie_token(request)]
        # A link on another site must not move a signed-in user, and their next upload, into a stranger's account.
        linked = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
        given = in_header + (in_cookie + in_url if linked else in_url + in_cookie)
        for token in given:
            if user := self.users.holder_of(token) or self._map_reader(request, token):
                request.scope["user"], request.scope["token"] = user, token
                if token in in_url:
                    others = [pair for pair in request.query_params.multi_items() if pair[0] != "token"]
                    request.scope["query_string"] = urlencode([*others, ("token", token)], quote_via=quote).encode()
                return
        if any(map(self.users.holder_of_map_key, given)):
            raise HTTPException(403, "This key reads only map layers. For all else, use your own token.")
        detail = "The token is missing or wrong. Send it as a bearer header, or add ?token= to the URL."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})

    def _map_reader(self, request: Request, key: str) -> User | None:
        user = self.users.holder_of_map_key(key)
        return user if user and any(each.matches(request.scope)[0] is Match.FULL for each in self.map_routes) else None


def _readings(token: str) -> list[str]:
    """What a token in a URL may have been. A pasted + arrives as a space, and GIS clients escape a URL once more."""
    return [token, token.replace(" ", "+"), unquote(token), unquote(token.replace(" ", "+"))]


def _answer(request: Request, refusal: HTTPException) -> Response:
    is_visitor = "text/html" in request.headers.get("accept", "") or request.scope["raw_path"] == b"/"
    if refusal.status_code == 401 and request.method == "GET" and is_visitor:
        return sign_in_page(request, wrong="token" in request.query_params)
    return JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)


def _follow_proxy(scope: Scope) -> None:
    """Take on the address that the client used. It only shapes the links in that client's own answer."""
    headers = MutableHeaders(scope=scope)
    scheme, host, prefix = (
        headers.get(f"x-forwarded-{part}", "").partition(",")[0].strip() for part in ("proto", "host", "prefix")
    )
    if scheme in ("http", "https"):
        scope["scheme"] = scheme
    if _host_name(host):
        headers["host"] = host
    if re.fullmatch(r"(/[\w.~-]+)+", prefix := prefix.rstrip("/"), re.ASCII):
        scope["root_path"], scope["path"] = prefix, prefix + scope["path"]


def _check_local(request: Request) -> None:
    # A site that points its own name at this machine would pass for our page.
    if not is_loopback(_host_name(request.headers.get("host", ""))):
        raise HTTPException(403, "Without a token, this server answers only to localhost. Use that name.")
    # A proxy on this machine would pass off anyone's request as local.
    if any(name in request.headers for name in _PROXY_HEADERS):
        raise HTTPException(403, "Without a token, this server answers no proxy. Set TIMBERCUBE_TOKEN or --users.")


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def _from_another_site(request: Request) -> bool:
    """Browsers set these headers, and pages cannot. Following a link to the server is allowed."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        return site not in ("same-origin", "none") and not link
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _check_same_user(request: Request) -> None:
    """A page says whom it was loaded for, since another tab may since have signed in as someone else."""
    user, expected = request.scope.get("user"), request.headers.get("timbercube-user")
    if user and expected and [unquote(part) for part in expected.split("/")] != [user.name, user.organisation]:
        raise HTTPException(409, f"This browser is now signed in as {user.name}, {user.organisation}. Reload the page.")


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        remedy = "Split the batch, or use `timbercube screen`."
        raise HTTPException(413, f"The request is past the limit of {MAX_BODY_BYTES // 2**20} MiB. {remedy}")
