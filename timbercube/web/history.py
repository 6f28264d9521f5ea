"""An organisation's register as the history of its next job."""

from timbercube.web.catalogue import Catalogue
from timbercube.web.register.reading import Register
from timbercube.web.register.schema import BatchRow
from timbercube.web.store import DamagedBatchError


class RegisterHistory:
    """Its live screenings, less the one that is being `replaced`. `warnings` name those that are damaged."""

    def __init__(self, catalogue: Catalogue, register: Register, replaced: BatchRow | None = None) -> None:
        self._catalogue, self._register, self._replaced = catalogue, register, replaced
        self.warnings: list[str] = []

    def folders(self) -> list[str]:
        found = []
        for batch in self._register.batches_where(BatchRow.state == "live", BatchRow.kind == "upload"):
            is_replaced = self._replaced and self._replaced.id == batch.id
            if batch.summary["job"] == "screen" and batch.summary["simulated"] == self._register.simulated:
                try:
                    found += [] if is_replaced else [self._catalogue.review(batch).run.url]
                except DamagedBatchError as error:
                    self.warnings.append(str(error))
        return found
