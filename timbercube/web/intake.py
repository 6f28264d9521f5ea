"""The work that changes an organisation's batches: adding, replacing and withdrawing one, and screening again."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import delete, select

import timbercube
from timbercube.errors import InputError, StoreError
from timbercube.runs.result import Run
from timbercube.screening.record.history import WantedRecords
from timbercube.screening.suppliers import supplier_rows
from timbercube.web.answers import ScreenedAgain
from timbercube.web.catalogue import Catalogue
from timbercube.web.history import RegisterHistory
from timbercube.web.register.filters import ShipmentFilter
from timbercube.web.register.reading import Register
from timbercube.web.register.schema import BatchRow
from timbercube.web.register.writing import Writer, writing
from timbercube.web.review import summarise
from timbercube.web.store import DamagedBatchError, folder_name, new_batch_name
from timbercube.web.uploads import Upload, file_name
from timbercube.web.users import HOST, OPERATOR

MAX_CHECKS = 500_000
_MAX_FOLDER_CHARACTERS = 50
_AGAIN = "Screened again"
# A supplier's shipments may have come with several alphas. It is tested again with the default.
_SUPPLIERS_ALPHA = 0.05
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Intake:
    """What `user` does to an organisation's batches."""

    catalogue: Catalogue
    organisation: str
    user: str

    @property
    def register(self) -> Register:
        return self.catalogue.register(self.organisation)

    @contextmanager
    def turn(self, wait: bool = True) -> Iterator[None]:
        """The sole right to change the batches. It first finishes or removes what a killed server left half done."""
        with self.catalogue.database.turn(self.organisation, wait):
            for batch in self.register.batches_where(BatchRow.state == "pending"):
                self._erase(batch)
            for batch in self.register.batches_where(BatchRow.state == "live", BatchRow.damaged != ""):
                self._look_again(batch)
            yield

    def writing(self) -> AbstractContextManager[Writer]:
        return writing(self.catalogue.database, self.organisation, self.user)

    def add(self, upload: Upload, replaces: BatchRow | None) -> tuple[Run, list[str]]:
        """Run a job and keep it as a batch. Also returns a warning for each damaged batch that it did without."""
        store, title = self.catalogue.store, upload.title
        with self.turn(), self._pending("upload") as batch:
            # Another server may have replaced it while this one waited.
            replaced = replaces and self.replaceable(replaces.name, upload.job)
            folder = store.folder(self.organisation, batch.name)
            history = RegisterHistory(self.catalogue, self.register, replaced)
            # The run's report is headed by its folder's name, which must not look like a file's.
            batch.run_folder = f"run/{file_name(title[:_MAX_FOLDER_CHARACTERS]).replace('.', '_') or upload.job}"
            batch.inputs, batch.fields = store.keep_inputs(self.organisation, batch.name, upload.scratch), upload.posted
            run = self._run(upload, history, f"{folder}/inputs", f"{folder}/{batch.run_folder}")
            self._describe(batch, run, title)
            with self.writing() as writer:
                if replaced:
                    replaced.replaced_by, batch.taken_place = batch.name, replaced.place
                    writer.withdraw(replaced, f"Replaced by “{title}”.")
                writer.enter(batch, run, is_pooled=not upload.options.get("without_history"))
            self.catch_up(f"Screened again after “{title}”.")
        return run, history.warnings

    def trial(self, upload: Upload, replaces: BatchRow | None) -> Run:
        """Run a job just as `add` would, and keep nothing."""
        return self._run(upload, RegisterHistory(self.catalogue, self.register, replaces))

    def replaceable(self, name: str, job: str) -> BatchRow:
        batch = self.register.batch(name)
        if batch.kind != "upload" or batch.summary["job"] != job:
            raise InputError(f"{name} is not an uploaded {job} batch, so this cannot replace it.")
        if batch.replaced_by:
            raise InputError(f"{name} has already been replaced by {batch.replaced_by}. Replace that one.")
        return batch

    def withdraw(self, name: str, reason: str, purge: bool = False) -> None:
        """With `purge`, also erase the batch, and the runs in which its samples were screened again."""
        with self.turn():
            batch = self.register.batch(name)
            if batch.kind == "again":
                raise InputError(f"{name} only screened other batches' shipments again. Withdraw one of those.")
            if batch.kind == "given" and batch.name in self.catalogue.given:
                raise InputError(f"{name} is given with --run. Ask the operator to start the server without it.")
            with self.writing() as writer:
                writer.withdraw(batch, reason)
                purged = writer.purge(batch) if purge else []
            for each in purged:
                self._erase(each)
            self.catch_up(f"Screened again without “{batch.summary['title']}”.")

    def catch_up(self, why: str) -> None:
        """Screen the shipments and test the suppliers that are out of date. Call it within a `turn`."""
        atlas, register = self.catalogue.atlas, self.register
        for options, record_ids in register.stale():
            try:
                self._screen_again(record_ids, options, why)
            except Exception:
                # What asked for this has succeeded. The shipments stay flagged, and the next upload tries again.
                _log.exception("Shipments of %s could not be screened again.", self.organisation)
        if keys := [key for key, shown in register.suppliers().items() if shown is None]:
            [standings] = RegisterHistory(self.catalogue, register).standings(WantedRecords(suppliers=keys))
            tests = supplier_rows(standings, atlas, _SUPPLIERS_ALPHA)
            with self.writing() as writer:
                writer.show_suppliers(register.simulated, tests, _SUPPLIERS_ALPHA)

    def _screen_again(self, record_ids: list[str], options: dict[str, Any], why: str) -> None:
        with self._pending("again") as batch:
            batch.run_folder = f"run/{_AGAIN}"
            out = f"{self.catalogue.store.folder(self.organisation, batch.name)}/{batch.run_folder}"
            options = options | self.catalogue.forest_maps | {"history": RegisterHistory(self.catalogue, self.register)}
            run = timbercube.screen(self.catalogue.atlas.cube, None, out, again=record_ids, **options)
            self._describe(batch, run, _AGAIN)
            with self.writing() as writer:
                writer.enter(batch, run, why, is_pooled=True)

    def _look_again(self, batch: BatchRow) -> None:
        """A damaged batch may have been restored. If it was damaged from the start, its shipments are entered now."""
        with suppress(DamagedBatchError):
            run = self.catalogue.review(batch).run
            if not batch.run_key:
                with self.writing() as writer:
                    writer.enter_restored(batch, run)

    def _run(self, upload: Upload, history: RegisterHistory, inputs: str = "", out: str | None = None) -> Run:
        options = {name: value for name, value in upload.options.items() if value is not None and name != "name"}
        if not options.pop("without_history", True):
            options["history"] = history
        if upload.job == "screen":
            options |= {"samples": None, "max_checks": MAX_CHECKS, **self.catalogue.forest_maps}
        return getattr(timbercube, upload.job)(self.catalogue.atlas.cube, out=out, **options | upload.inputs(inputs))

    def _describe(self, batch: BatchRow, run: Run, title: str) -> None:
        run.name, batch.run_key = batch.name, run.record.key
        batch.summary = summarise(run, batch.name, title, datetime.now(UTC), self.user)

    @contextmanager
    def _pending(self, kind: str) -> Iterator[BatchRow]:
        """A new batch, unseen until it is entered. It is on record first, so that a kill leaves no orphan."""
        name, created = new_batch_name(), datetime.now(UTC)
        batch = BatchRow(organisation=self.organisation, name=name, kind=kind, state="pending", created=created)
        with self.writing() as writer:
            writer.session.add(batch)
        try:
            yield batch
        except Exception:
            with suppress(StoreError):
                for unfinished in self.register.batches_where(BatchRow.state == "pending"):
                    self._erase(unfinished)
            raise

    def _erase(self, batch: BatchRow) -> None:
        self.catalogue.store.remove(self.organisation, batch.name)
        with self.writing() as writer:
            writer.session.execute(delete(BatchRow).filter_by(id=batch.id))


def operator_intakes(catalogue: Catalogue) -> list[Intake]:
    """One for each organisation that has a batch."""
    with catalogue.database.reading() as session:
        organisations = session.scalars(select(BatchRow.organisation).distinct()).all()
    return [Intake(catalogue, organisation, OPERATOR.name) for organisation in organisations]


def purge(catalogue: Catalogue, name: str, reason: str) -> None:
    """Withdraw and erase any organisation's batch. Only the host has runs whose names are not unique."""
    with catalogue.database.reading() as session:
        organisation = session.scalar(select(BatchRow.organisation).filter_by(name=name)) or folder_name(HOST)
    Intake(catalogue, organisation, OPERATOR.name).withdraw(name, reason, purge=True)


def screen_all_again(catalogue: Catalogue) -> ScreenedAgain:
    answer = ScreenedAgain(shipments=0, changed=0)
    for intake in operator_intakes(catalogue):
        with intake.turn():
            with intake.writing() as writer:
                writer.mark_stale(intake.register.listed)
            intake.catch_up(f"Screened again on {catalogue.atlas.cube.title}.")
            answer.shipments += intake.register.page(ShipmentFilter(limit=1))["total"]
            answer.changed += intake.register.page(ShipmentFilter(limit=1, changed=True))["total"]
    return answer
