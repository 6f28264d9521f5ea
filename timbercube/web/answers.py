"""The shapes of the API's answers, as /docs shows them. A figure that could not be computed is null."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from timbercube.web.store import Choice

Verdict = Literal["rejected", "not_rejected", "not_assessed"]
Entry = TypeVar("Entry")
_DAMAGED = "What is wrong with the stored files, or empty."
_P_TEXT = "The p-value as pages print it, or empty."


class OpenRow(BaseModel):
    """A row of a result table. It has all the columns of its CSV file, of which the main ones are named here."""

    model_config = ConfigDict(extra="allow")


class ScreenedSample(OpenRow):
    sample_id: str
    shipment_id: str
    supplier: str
    verdict: Verdict
    p_value: float | None
    reason: str


class CheckedPlot(OpenRow):
    sample_id: str
    file: str
    plot_id: str
    verdict: Verdict
    p_value: float | None


class ScreenedShipment(OpenRow):
    shipment_id: str
    supplier: str
    verdict: Verdict
    action: str
    p_value: float | None
    q_value: float | None
    samples: int


class TestedSupplier(OpenRow):
    supplier: str
    shipments: int
    rejected: int
    not_assessed: int
    p_value: float | None = None
    q_value: float | None = None


class LocatedSample(OpenRow):
    lon: float | None
    lat: float | None
    region_km2: float | None
    off_map: float | None
    country: str
    reason: str


class LikelyOrigin(OpenRow):
    region: str
    kind: str
    probability: float


class ComparedSample(OpenRow):
    log10_ratio: float | None = Field(description="Positive for origin A.")


class PlannedShipment(OpenRow):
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
    samples: list[ScreenedSample] = []
    plots: list[CheckedPlot] = []
    shipments: list[ScreenedShipment] = []
    suppliers: list[TestedSupplier] = []


class LocateAnswer(JobAnswer):
    locations: list[LocatedSample] = []
    origins: list[LikelyOrigin] = []


class CompareAnswer(JobAnswer):
    samples: list[ComparedSample] = []
    shipments: list[ComparedSample] = []


class PlanAnswer(JobAnswer):
    plan: list[PlannedShipment] = []


class Withdrawal(BaseModel):
    user: str
    time: datetime
    note: str


class RunSummary(BaseModel):
    """A run as the list of runs shows it."""

    name: str = Field(description="What the routes call it.")
    title: str = Field(description="What its user called it.")
    job: str
    created: datetime
    user: str = Field(default="", description="Who uploaded it. Empty for a run given with --run.")
    samples: int
    by: str = Field(description="What `samples` counts: sample, or for some jobs shipment or supplier.")
    alpha: float
    shipments: dict[str, int] = Field({}, description="A screening's shipments, counted by verdict.")
    stored: bool = Field(default=False, description="Whether it is a batch in the store.")
    simulated: bool = Field(description="Whether its cube was built from simulated samples.")
    kind: str = Field(default="upload", description="upload, given (with --run), or again (made by the server).")
    withdrawn: Withdrawal | None = None
    replaced_by: str | None = None
    damaged: str = Field(default="", description=_DAMAGED)


class InputName(BaseModel):
    input: str
    name: str


class RunDetail(RunSummary):
    cube: str = Field(description="Its cube's name and date of issue, where the run recorded them.")
    superseded: int = Field(description="How many of its shipments have a later result.")
    inputs: list[InputName]
    fields: dict[str, str] = Field(description="The form's other fields, as they were posted.")
    watch: list[str]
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
    hidden: int = Field(default=0, description="How many matches of the search the filters hide.")
    entries: list[Entry]


class RegisterEntry(BaseModel):
    """A shipment as it stands now."""

    id: str = Field(description="The register's own, for the routes below /shipments.")
    shipment_id: str
    supplier: str
    reference: str
    date: str = Field(description="Its own, or else the day on which it first came.")
    verdict: Verdict
    p_value: float | None
    p_text: str = Field(description=_P_TEXT)
    action: str
    samples: int
    reason: str
    flags: str
    verdict_before: str = Field(description="The verdict that the register showed before this result, or empty.")
    earlier_verdict: str = Field(description="Its verdict in earlier batches, or rejected if it ever was.")
    lifted: bool = Field(description="Whether a later file lifted a rejection or a finding.")
    decision: Choice | None
    fresh_look: bool = Field(description="Whether a release has lapsed, because the evidence changed.")
    needs_action: bool
    damaged: str = Field(description=_DAMAGED)
    withdrawn: bool = Field(description="Whether every batch that held it has been withdrawn.")
    version: int = Field(description="Send it with a decision, which is refused if the shipment has changed since.")
    run: str = Field(description="The run that holds its current result.")
    run_title: str
    cube: str = Field(description="The name and date of issue of that run's cube.")
    row: int = Field(description="Its worst sample's row in that run, from 1.")


class RegisterPage(Entries[RegisterEntry]):
    actions: list[str] = Field(description="All that can be advised.")


class Event(OpenRow):
    """An entry of the log. In a timeline, a result also has its action, p_text, samples, cube, files and changes."""

    version: int
    time: datetime
    user: str
    kind: Literal["result", "decision", "withdrawn", "purged"]
    run: str
    run_title: str
    note: str
    shipment_id: str | None
    decision: Choice | None
    verdict: Verdict | None


class Timeline(BaseModel):
    shipment: RegisterEntry
    timeline: list[Event] = Field(description="Oldest first.")


class ReviewDecision(BaseModel):
    """One decision on a shipment. The latest stands."""

    decision: Choice
    note: str
    user: str
    time: datetime
    shipment_id: str
    supplier: str = ""
    verdict: str = Field(description="The verdict of the result that it was made on.")
    run_key: str = Field(description="The key in that result's run.json.")
    rank: int = Field(description="The shipment's place in that run's queue.")
    version: int = Field(default=0, description="The shipment's version after it.")


class ScreenedAgain(BaseModel):
    shipments: int
    changed: int = Field(description="How many verdicts changed.")


class QueueEntry(ScreenedShipment):
    rank: int = Field(description="Its place in the whole queue, from 1.")
    row: int = Field(description="The sample to show: the one that was searched for, or else the worst.")
    sample_id: str
    decision: Choice | None = Field(description="The latest.")
    p_text: str = Field(description=_P_TEXT)


class ShownSample(OpenRow):
    sample_id: str
    row: int = Field(description="Its row in the run's table, from 1.")
    reason: str
    off_map_dominates: bool
    p_text: str = Field(description=_P_TEXT)
    watched: str = Field(description="What it says of the watched origins, in plain words.")


class ShownShipment(ScreenedShipment):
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
    entry: RegisterEntry | None = Field(description="The shipment now. If its `run` is another, this is superseded.")
    namesakes: int = Field(description="How many other rows have the ids that were asked for.")


class ShownSupplier(TestedSupplier):
    verdict: Verdict = Field(description="Of the test that pools its shipments, by its q-value.")
    q_text: str = Field(description="The q-value as pages print it, or empty.")


class PastShipment(BaseModel):
    id: str
    run: str
    run_title: str
    date: datetime = Field(description="Noon of the shipment's date.")
    shipment_id: str
    row: int
    verdict: Verdict
    p_value: float | None
    p_text: str = Field(description=_P_TEXT)
    decision: Choice | None


class SupplierPage(BaseModel):
    supplier: ShownSupplier
    finding: str
    run: str = Field(description="The latest run that holds one of its shipments.")
    history: list[PastShipment] = Field(description="Its latest shipments in the register, oldest first.")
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
