"""What a request may ask of the register's lists."""

from datetime import date
from typing import Any, Literal

from pydantic import BaseModel, Field, model_validator

from timbercube.web.answers import Verdict
from timbercube.web.store import Choice

MOST_ENTRIES = 1000


class Filter(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A form sends `verdict=` for a filter that is not in use."""
        return {name: value for name, value in given.items() if value != ""}


class Paging(Filter):
    offset: int = Field(default=0, ge=0, lt=2**31)
    limit: int = Field(default=100, ge=1, le=MOST_ENTRIES)


class Search(Paging):
    search: str = Field(default="", max_length=200, description="Part of an id or a name. Whole matches come first.")


class Period(Filter):
    first: date | None = Field(default=None, alias="from", description="The first day, such as 2027-01-31.")
    last: date | None = Field(default=None, alias="to", description="The last day.")


class OutcomeFilter(Search):
    verdict: Verdict | None = None
    action: str | None = Field(default=None, description="An advised action. In the register, `any` is also one.")
    decision: Choice | Literal["none"] | None = Field(default=None, description="The one that stands, or `none`.")
    supplier: str | None = None


class ShipmentFilter(OutcomeFilter, Period):
    changed: bool = Field(default=False, description="Only those whose latest result changed their verdict.")
    sort: str = Field(default="urgency", pattern="^-?(urgency|date|shipment_id|supplier|p_value)$")
