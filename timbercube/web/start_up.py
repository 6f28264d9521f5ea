"""Make the register ready when a server starts: tie it to its store, enter the --run runs, and tidy up after a kill."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from secrets import token_hex

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from timbercube.errors import BusyError, InputError, TimbercubeError
from timbercube.locations import Location
from timbercube.runs.result import Run
from timbercube.web import old_store
from timbercube.web.catalogue import Catalogue
from timbercube.web.intake import Intake, operator_intakes
from timbercube.web.register.database import SQLITE_FILE, Database, database_url
from timbercube.web.register.schema import BatchRow, StoreRow
from timbercube.web.review import Review, summarise
from timbercube.web.store import folder_name
from timbercube.web.users import HOST, OPERATOR

_log = logging.getLogger(__name__)


def start_register(catalogue: Catalogue, locations: Sequence[Location]) -> None:
    runs: dict[str, Run] = {}
    for run in (Run(location, catalogue.atlas.cube) for location in locations):
        if (other := runs.setdefault(run.name, run)).url != run.url:
            raise InputError(f"{other.url} and {run.url} are both called {run.name}. Rename one folder.")
    with catalogue.database.turn(""):
        _bind(catalogue)
    for run in sorted(runs.values(), key=lambda run: run.record.finished):
        catalogue.given[run.name] = Review(run, _enter_given(Intake(catalogue, folder_name(HOST), OPERATOR.name), run))
    for intake in operator_intakes(catalogue):
        try:
            # A server that is at work for the organisation does this itself.
            with suppress(BusyError), intake.turn(wait=False):
                intake.catch_up("Screened again, with all that is known of it.")
        except TimbercubeError as error:
            _log.error("%s", error)


def _bind(catalogue: Catalogue) -> None:
    """A store and its database share an id. With another database, its holds and refusals would seem to be gone."""
    store, database = catalogue.store, catalogue.database
    store_id = store.register_id()
    with database.writing("") as session:
        if (row := session.scalar(select(StoreRow))) is None:
            if store_id and not _take_over_sqlite(catalogue, store_id, session):
                raise InputError(f"The register of {store.url} is not in {database.name}. Give its own --database.")
            # A new id, so that the SQLite file that was taken over no longer opens the store.
            session.add(row := StoreRow(id=token_hex(16), is_bound=False))
    if row.is_bound:
        if row.id != store_id:
            raise InputError(f"{database.name} is not the register of {store.url}. Check --store and --database.")
        return
    if store_id is None:
        old_store.migrate(catalogue)
    store.bind(row.id)
    with database.writing("") as session:
        session.merge(StoreRow(id=row.id, is_bound=True))


def _take_over_sqlite(catalogue: Catalogue, store_id: str, session: Session) -> bool:
    """Copy the register in the store's folder into the empty database that was given. False if there is none."""
    url = catalogue.store.url
    if not Path(url, SQLITE_FILE).is_file() or catalogue.database.engine.url == database_url(None, url):
        return False
    with (old := Database(database_url(None, url))).reading() as source:
        if is_ours := source.get(StoreRow, store_id) is not None:
            catalogue.database.copy_from(source, session)
            session.execute(delete(StoreRow))
    old.engine.dispose()
    return is_ours


def _enter_given(intake: Intake, run: Run) -> BatchRow:
    """A run that was redone in its folder replaces the one that was there."""
    # This opens the run's cube, so that a run on another one is refused before the server starts.
    summary = summarise(run, run.name, run.name, finished := datetime.fromisoformat(run.record.finished))
    with intake.turn():
        known = next(iter(intake.register.batches_where(BatchRow.name == run.name)), None)
        with intake.writing() as writer:
            if known and known.run_key == run.record.key and known.state == "live":
                known.run_folder = run.url
                return writer.session.merge(known)
            batch = BatchRow(organisation=intake.organisation, name=run.name, kind="given", created=finished)
            if known:
                batch.taken_place = known.place
                writer.set_aside(known)
            batch.run_folder, batch.run_key, batch.summary = run.url, run.record.key, summary
            writer.enter(batch, run)
            if not known:
                old_store.enter_decisions(intake.catalogue.store, writer, [batch], run)
    return batch
