"""Signing in from a browser. The token is kept in a cookie, so that the page's links need not hold it."""

from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import APIRouter, Body, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from timbercube.web.answers import MapKey
from timbercube.web.templating import templates
from timbercube.web.users import map_key

SIGN_IN = "/sign-in"
_COOKIE_SECONDS = 30 * 24 * 3600
router = APIRouter()


def sign_in_page(request: Request, wrong: bool) -> HTMLResponse:
    """Shown in place of any page. After signing in it reloads, so the visitor arrives where their link led."""
    root = "../" * (request.scope["raw_path"].count(b"/") - 1)
    page = templates.get_template("sign_in.html").render(root=root, wrong=wrong)
    return HTMLResponse(page, 401, {"WWW-Authenticate": "Bearer"})


@router.post(SIGN_IN, status_code=204, include_in_schema=False)
def sign_in(request: Request, response: Response, token: Annotated[str, Body(embed=True, max_length=1000)]) -> None:
    if not request.app.state.users.holder_of(token):
        raise HTTPException(401, "That token is not known here. Check it, or ask the operator for a new one.")
    remember(request, response, token)


@router.delete(SIGN_IN, status_code=204, include_in_schema=False)
def sign_out(request: Request, response: Response) -> None:
    remember(request, response, "")


@router.get("/map-key", tags=["Access"])
def own_map_key(request: Request) -> MapKey:
    """A key for a GIS. In place of your token, it reads map layers and nothing else, until your token is replaced."""
    return MapKey(key=map_key(request.scope["token"]))


def cookie_token(request: Request) -> str:
    return unquote(request.cookies.get(_cookie_name(request), ""))


def remember(request: Request, response: Response, token: str) -> None:
    """An empty token removes the cookie."""
    response.set_cookie(
        _cookie_name(request),
        quote(token, safe=""),
        max_age=_COOKIE_SECONDS if token else 0,
        path=request.scope.get("root_path") or "/",
        secure=request.scope["scheme"] == "https",
        httponly=True,
        samesite="lax",
    )


def _cookie_name(request: Request) -> str:
    """Browsers share cookies between the ports of a host, where two servers would overwrite each other's."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"timbercube-{port}" if port.isdecimal() else "timbercube"
