"""Put the application together, and run it."""

import gc
import logging
import mimetypes
import socket
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from urllib.parse import urlencode

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, ProcessCollector, generate_latest
from threadpoolctl import threadpool_limits

from timbercube import __version__
from timbercube.errors import InputError, LimitError, NotFoundError, StoreError
from timbercube.locations import Location
from timbercube.screening.paperwork.forests import ForestMaps
from timbercube.storage import scratch_folder
from timbercube.web import sign_in
from timbercube.web.catalogue import Catalogue
from timbercube.web.guard import Guard, is_loopback
from timbercube.web.metrics import Metrics
from timbercube.web.routes import downloads, jobs, layers, page, register
from timbercube.web.routes import runs as run_routes
from timbercube.web.routes.dependencies import Json, Own
from timbercube.web.start_up import start_register
from timbercube.web.store import DamagedBatchError
from timbercube.web.turns import Turns
from timbercube.web.users import HOST, Users
from timbercube.web.wording import in_form_words, without_folders
from timbercube.web.workspace import OutdatedError

STATUS = {
    InputError: 422,
    RequestValidationError: 422,
    NotFoundError: 404,
    DamagedBatchError: 409,
    LimitError: 413,
    StoreError: 503,
}
DEFAULT_STORE = "timbercube-store"
# On Windows, Python takes these from the registry, where any program may change them. A browser runs no script that
# comes as text/plain, so the page would be blank.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".csv": "text/csv"}
_log = logging.getLogger(__name__)


def create_app(
    cube: Location,
    runs: Sequence[Location] = (),
    token: str | None = None,
    *,
    store: Location | None = None,
    users: Location | None = None,
    database: str | None = None,
    share_layers: bool = False,
    forest: Location | None = None,
    loss: Location | None = None,
) -> FastAPI:
    """The ASGI application, with the arguments of `serve`. With no `store`, batches last only as long as it does."""
    known = Users(token, users)
    # The guard checks the token; this only gives the API's page a field for it.
    bearer = [Depends(HTTPBearer(auto_error=False))] if known.need_token else []
    app = FastAPI(
        title="Timbercube",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        dependencies=bearer,
        default_response_class=Json,
    )
    if store is None:
        app.state.scratch = scratch_folder()
    # Maps that cannot be used stop the server now, and not each upload later.
    ForestMaps.find(forest, loss)
    forest_maps = {name: given for name, given in (("forest", forest), ("loss", loss)) if given}
    catalogue = Catalogue(cube, store or app.state.scratch.name, database, share_layers, forest_maps)
    start_register(catalogue, runs)
    app.state.catalogue = catalogue
    app.state.users = known
    app.state.turns = Turns()
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    Gauge("timbercube_cached_maps", "Maps in the cache", registry=registry).set_function(partial(len, catalogue.cache))

    @app.get("/healthz", tags=["Operations"])
    async def health() -> dict[str, str]:
        """Needs no token."""
        return {"status": "ok"}

    @app.get("/metrics", tags=["Operations"], response_class=Response)
    def metrics(workspace: Own) -> Response:
        """In Prometheus's text format."""
        if workspace.user.organisation != HOST:
            raise HTTPException(403, "The metrics count every organisation's requests, so only the operator sees them.")
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    for module in (layers, run_routes, downloads, register, jobs, sign_in, page):
        app.include_router(module.router)
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    for path, package in page.STATIC.items():
        app.mount(path, StaticFiles(packages=[package]))
    for error, status in STATUS.items():
        app.add_exception_handler(error, partial(_refuse, status))
    app.add_exception_handler(OutdatedError, lambda _, error: Json(error.args[0], 409))
    app.add_middleware(Guard, users=known, map_routes=layers.router.routes)
    app.add_middleware(Metrics, registry=registry)
    return app


async def _refuse(status: int, request: Request, error: Exception) -> Response:
    detail = in_form_words(without_folders(str(error), request.app.state.catalogue.store.url))
    if isinstance(error, RequestValidationError):
        detail = " ".join(f"{each['loc'][-1]}: {each['msg']}." for each in error.errors())
    elif isinstance(error, StoreError):
        # The message names the store, which is the operator's business.
        _log.error("%s", error)
        detail = "The cube, a run or the store has changed or failed. Ask the operator to check the server's log."
    # A person who followed a link gets the sentence alone.
    if request.headers.get("accept", "").startswith("text/html"):
        return PlainTextResponse(detail, status)
    return JSONResponse({"detail": detail}, status)


def serve(
    cube: Location,
    runs: Sequence[Location] = (),
    *,
    store: Location = DEFAULT_STORE,
    users: Location | None = None,
    database: str | None = None,
    share_layers: bool = False,
    forest: Location | None = None,
    loss: Location | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    open_browser: bool = False,
) -> None:
    """Serve a cube and its runs until interrupted.

    Uploaded batches are kept in `store`, a folder or a bucket, and the register in `database`, which is SQLite in that
    folder by default. `token` is the operator's, and `users` is a file of named users. With neither, only this machine
    is answered. `share_layers` gives every organisation the expected layers. `forest` and `loss` are as in `screen`.
    """
    if not (token or users or is_loopback(host)):
        remedy = "Set a secret token in TIMBERCUBE_TOKEN, give --users, or use 127.0.0.1."
        raise InputError(f"Other machines could reach {host}. {remedy}")
    app = create_app(
        cube,
        runs,
        token,
        store=store,
        users=users,
        database=database,
        share_layers=share_layers,
        forest=forest,
        loss=loss,
    )
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --port.") from None
    # Connections inherit this. Without it, a small answer waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
    print(f"The page is at {url} (Ctrl+C stops the server)")
    catalogue = app.state.catalogue
    print(f"Batches are kept in {catalogue.store.url}, and the register in {catalogue.database.name}", flush=True)
    if open_browser:
        webbrowser.open(f"{url}?{urlencode({'token': token})}" if token else url)
    # The libraries' own objects live for ever, and the collector would walk them all during a large answer.
    gc.freeze()
    # An access log would record tokens given in URLs.
    config = uvicorn.Config(app, access_log=False, log_level="warning", ws="none", timeout_graceful_shutdown=10)
    # Requests are the parallelism; BLAS threads inside them would only fight over the same cores.
    with listener, threadpool_limits(1, "blas"), suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
