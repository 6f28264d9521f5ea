"""What routes share: the user's own workspace, a run in it, and a quick JSON answer."""

from typing import Annotated, Any
from urllib.parse import unquote

import anyio
import msgspec
from fastapi import Depends, Path, Query, Request
from fastapi.responses import JSONResponse

from timbercube.runs.lookups import TableRow
from timbercube.web.review import Review
from timbercube.web.wording import reworded
from timbercube.web.workspace import Workspace


class Json(JSONResponse):
    """Writes NaN as null, and ready-made GeoJSON as it is. Sentences name the form's fields, and not options."""

    def render(self, content: Any) -> bytes:
        encoded = msgspec.json.encode(content)
        return msgspec.json.encode(reworded(content)) if b"--" in encoded else encoded


# These are coroutines because FastAPI sends each plain function to a thread, which costs as much as a tile.
async def _workspace(request: Request) -> Workspace:
    return Workspace(request.app.state.catalogue, request.scope["user"])


Own = Annotated[Workspace, Depends(_workspace)]


# Parameters arrive escaped, because the guard routes on the escaped path.
async def _review(run: Annotated[str, Path(description="A name from /runs.")], workspace: Own) -> Review:
    return workspace.given.get(name := unquote(run)) or await anyio.to_thread.run_sync(workspace.review, name)


Reviewed = Annotated[Review, Depends(_review)]
Row = Annotated[int, Path(description="The sample's row in samples.csv, from 1. Ids may repeat; rows do not.")]
TieBreak = Annotated[int | None, Query(description="A sample's row, from 1. Needed only where an id is shared.")]


def _shipment(review: Reviewed, shipment_id: str, row: TieBreak = None) -> TableRow:
    return review.shipment(unquote(shipment_id), row and row - 1)


NamedShipment = Annotated[TableRow, Depends(_shipment)]
