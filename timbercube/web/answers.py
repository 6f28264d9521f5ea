"""The shapes of the API's answers, as /docs shows them. A figure that could not be computed is null."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from timbercube.web.store import Choice, RunSummary

Verdict = Literal["rejected", "not_rejected", "not_assessed"]
Entry = TypeVar("Entry")
_P_TEXT = "The p-value as pages print it, or empty."


class ResultRow(BaseModel):
    """A row of a result table. It has all the columns of its CSV file, of which the main ones are named here."""

    model_config = ConfigDict(extra="allow")


class SampleRow(ResultRow):
    sample_id: str
    shipment_id: str
    supplier: str
    verdict: Verdict
    p_value: float | None
    reason: str


class PlotRow(ResultRow):
    sample_id: str
    file: str
    plot_id: str
    verdict: Verdict
    p_value: float | None


class ShipmentRow(ResultRow):
    shipment_id: str
    supplier: str
    verdict: Verdict
    action: str
    p_value: float | None
    q_value: float | None
    samples: int


class SupplierRow(ResultRow):
    supplier: str
    shipments: int
    rejected: int
    not_assessed: int
    p_value: float | None = None
    q_value: float | None = None


class LocationRow(ResultRow):
    lon: float | None
    lat: float | None
    region_km2: float | None
    off_map: float | None
    country: str
    reason: str


class OriginRow(ResultRow):
    region: str
    kind: str
    probability: float


class ComparisonRow(ResultRow):
    log10_ratio: float | None = Field(description="Positive for origin A.")


class PlanRow(ResultRow):
    shipment_id: str
    chosen: bool
    blind_spot: float | None
    reason: str


class JobAnswer(BaseModel):
    """With `tables=false` the tables are left out."""

    run: str = Field(description="The stored batch's name in the routes below /runs.")
    cube_id: str
    simulated_cube: bool
    columns: dict[str, Any] = Field(description="The headers that were used and ignored.")
    notes: list[str]


class ScreenAnswer(JobAnswer):
    samples: list[SampleRow] = []
    plots: list[PlotRow] = []
    shipments: list[ShipmentRow] = []
    suppliers: list[SupplierRow] = []


class LocateAnswer(JobAnswer):
    locations: list[LocationRow] = []
    origins: list[OriginRow] = []


class CompareAnswer(JobAnswer):
    samples: list[ComparisonRow] = []
    shipments: list[ComparisonRow] = []


class PlanAnswer(JobAnswer):
    plan: list[PlanRow] = []


class RunDetail(RunSummary):
    key: str = Field(description="A hash of all that decided the results.")
    counts: dict[str, dict[str, int]] = Field(description="The samples and the shipments, counted by outcome.")
    has_queue: bool
    has_maps: bool = Field(description="False if the cube that the run was made on is gone.")
    actions: list[str] = Field(description="Those that the queue holds.")
    tables: list[str]
    files: list[str]
    columns_ignored: list[str]
    notes: list[str]


class Entries(BaseModel, Generic[Entry]):
    total: int
    entries: list[Entry]


class QueueEntry(ShipmentRow):
    rank: int = Field(description="Its place in the whole queue, from 1.")
    row: int = Field(description="The sample to show: the one that was searched for, or else the worst.")
    sample_id: str
    decision: Choice | None = Field(description="The latest.")
    p_text: str = Field(description=_P_TEXT)


class ShownSample(ResultRow):
    sample_id: str
    row: int = Field(description="Its row in the run's table, from 1.")
    reason: str
    off_map_dominates: bool
    p_text: str = Field(description=_P_TEXT)
    watched: str = Field(description="What it says of the watched origins, in plain words.")


class ShownShipment(ShipmentRow):
    rank: int
    p_text: str = Field(description=_P_TEXT)
    finding: str = Field(description="The verdict in plain words.")
    among_batch: str = Field(description="The q-value in plain words.")


class Sibling(BaseModel):
    sample_id: str
    row: int
    verdict: Verdict
    p_text: str = Field(description=_P_TEXT)
    fault: str = Field(description="What is wrong with its data, or empty.")


class ShownFindings(BaseModel):
    sample: ShownSample = Field(description="For a shipment that was not sampled, this is its row of the manifest.")
    shipment: ShownShipment | None = Field(description="Null in a locate run.")
    siblings: list[Sibling] = Field(description="The shipment's samples, most doubtful first.")
    plots: list[dict[str, Any]] = Field(description="What the sample claims, best fit first, as GeoJSON features.")
    region: dict[str, Any] | None = Field(description="GeoJSON, or null if the sample has no map.")
    namesakes: int = Field(description="How many other rows have the ids that were asked for.")


class ShownSupplier(SupplierRow):
    verdict: Verdict = Field(description="Of the test that pools its shipments, by its q-value.")
    q_text: str = Field(description="The q-value as pages print it, or empty.")


class PastShipment(BaseModel):
    run: str
    run_title: str
    date: datetime = Field(description="The shipment's own date, or else its batch's.")
    shipment_id: str
    row: int
    verdict: Verdict
    p_value: float | None
    p_text: str = Field(description=_P_TEXT)
    decision: Choice | None


class SupplierPage(BaseModel):
    supplier: ShownSupplier
    finding: str
    history: list[PastShipment] = Field(description="Its latest shipments in all your runs, oldest first.")
    history_total: int


class TablePage(BaseModel):
    columns: list[str]
    rows: list[list[Any]]
    total: int


class LayerEntry(BaseModel):
    id: str
    title: str
    genus: str
    analyte: str | None
    kind: str
    tilejson: str


class MapKey(BaseModel):
    key: str | None = Field(description="Give it as ?token= in a layer's URL. Null if the server needs no token.")


class ColumnReading(BaseModel):
    header: str
    meaning: str | None = Field(description="What it is read as, or null if it is not used.")
    examples: list[str]


class TableReading(BaseModel):
    file: str
    columns: list[ColumnReading]


class BatchReading(BaseModel):
    """What would be read from a batch's files."""

    error: str | None = Field(default=None, description="Why the files cannot be used as they are.")
    samples: int = 0
    shipments: int = 0
    plots: int = 0
    tables: list[TableReading] = []
    meanings: list[str] = Field([], description="What a column may be said to mean.")
    problems: list[str] = []
    notes: list[str] = []
