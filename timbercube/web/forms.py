"""What the route of each job takes: its inputs, as files or as JSON, and its other fields."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec

TABLES = ("samples", "manifest", "bridge")
SHAPES = ("plots", "regions")
JsonRows = list[dict[str, str | int | float | bool | None]]
_Origins = str | list[str]


class JobFields(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    name: Annotated[str, msgspec.Meta(max_length=100, description="What to call the batch.")] = ""


class LabFields(JobFields, kw_only=True):
    lab: str | None = None
    comparable_labs: bool = False


class ScreenFields(LabFields, kw_only=True):
    alpha: float = 0.05
    watch: _Origins = []
    without_history: bool = False


class LocateFields(LabFields, kw_only=True):
    by: Literal["shipment", "supplier"] | None = None


class CompareFields(LabFields, kw_only=True):
    a: _Origins
    b: _Origins


class PlanFields(JobFields, kw_only=True):
    budget: int
    alpha: float = 0.05
    seed: int | None = None
    watch: _Origins = []
    without_history: bool = False


@dataclass(frozen=True)
class JobForm:
    """A request must have one of the inputs that the job `needs`."""

    fields: type[JobFields]
    needs: tuple[str, ...]
    also_takes: tuple[str, ...]

    @property
    def inputs(self) -> tuple[str, ...]:
        return *self.needs, *self.also_takes, "regions", "columns"

    @cached_property
    def json(self) -> Any:
        """Tables are lists of rows, plots and regions are GeoJSON, and `columns` maps headers to their meanings."""
        types: dict[str, Any] = dict.fromkeys(TABLES, JsonRows) | dict.fromkeys(SHAPES, dict[str, Any])
        inputs: list[Any] = [(name, types.get(name, dict[str, str | None]) | None, None) for name in self.inputs]
        return msgspec.defstruct("Batch", inputs, bases=(self.fields,), kw_only=True)

    @property
    def openapi(self) -> dict[str, Any]:
        fields, json = msgspec.json.schema_components([self.fields, self.json])[1].values()
        files = {name: {"type": "array", "items": {"type": "string", "format": "binary"}} for name in self.inputs}
        form = {"type": "object", "required": fields["required"], "properties": files | fields["properties"]}
        content = {"multipart/form-data": {"schema": form}, "application/json": {"schema": json}}
        return {"requestBody": {"required": True, "content": content}}


FORMS = {
    "screen": JobForm(ScreenFields, ("samples", "manifest"), ("plots", "bridge")),
    "locate": JobForm(LocateFields, ("samples",), ("manifest", "bridge")),
    "compare": JobForm(CompareFields, ("samples",), ("manifest", "bridge")),
    "plan": JobForm(PlanFields, ("manifest",), ("plots",)),
}
