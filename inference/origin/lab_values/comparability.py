"""Whether values from one lab and material can be compared with a genus's map, and how."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Self

from timbercube.inference.origin.lab_values.bridge import Bridge
from timbercube.inference.origin.lab_values.sources import Offset, Source
from timbercube.inputs.analytes import kind
from timbercube.inputs.materials import WHOLE_WOOD

# Labs measure these on whole wood or on cellulose, which differ by as much as distant forests do.
_DEPENDS_ON_MATERIAL = re.compile("d2H|d13C|d1[78]O")
# Extracts are made for isotopes alone. A sheet that names one for the whole row had its elements measured on the wood.
EXTRACTS = re.compile("cellulose|lignin|methox")
# An offset of this many standard errors is no chance.
CLEAR_OFFSET = 3


class Use(IntEnum):
    """What becomes of an analyte's values."""

    AS_MEASURED = 0
    BRIDGED = 1
    DOUBTED = 2
    LEFT_OUT_FOR_LAB = 3
    LEFT_OUT_FOR_MATERIAL = 4
    DOUBTED_EARLIER = 5


@dataclass(frozen=True)
class Treatment:
    """`shift` is taken off a bridged value, or off its log for an element, and `noise` is the error that remains."""

    use: Use
    shift: float = 0
    noise: float = 0


@dataclass(frozen=True)
class Labs:
    """What a run is told of other labs and materials. `comparable` says that other labs' figures agree."""

    comparable: bool = False
    bridge: Bridge = field(default_factory=Bridge)


@dataclass(frozen=True)
class MapScale:
    """The lab and the materials whose scale a genus's map is on, and the offsets of the reference's other sources.

    `labs` names all that measured the reference. `offsets` are by analyte and source, with the lab in lower case.
    """

    lab: str
    labs: list[str]
    materials: Mapping[str, str]
    offsets: Mapping[tuple[str, Source], Offset]

    @classmethod
    def from_summary(cls, summary: Mapping[str, Any]) -> Self:
        """From a genus's entry in a cube's summary. Cubes of format 1 name only the labs."""
        offsets = {
            (each["analyte"], Source(each["lab"].lower(), each["material"])): Offset(each["shift"], each["error"])
            for each in summary.get("offsets", ())
        }
        labs = summary["labs"]
        return cls(summary.get("lab", labs[0] if len(labs) == 1 else ""), labs, summary.get("materials", {}), offsets)

    def source(self, analyte: str) -> Source:
        return Source(self.lab, self.materials.get(analyte, ""))

    def treatment(self, analyte: str, measured: Source, labs: Labs) -> Treatment:
        """What to do with an analyte's values from one source."""
        wanted = self.source(analyte)
        if link := labs.bridge.link(analyte, measured, wanted):
            return Treatment(Use.BRIDGED, link.offset.shift, link.noise)
        if offset := self._offset(analyte, measured):
            return Treatment(Use.BRIDGED, offset.shift, offset.error)
        both_stated = bool(measured.material and wanted.material)
        if both_stated and measured.material != wanted.material:
            return Treatment(Use.LEFT_OUT_FOR_MATERIAL)
        if labs.comparable:
            return Treatment(Use.AS_MEASURED)
        other_lab = self.is_other_lab(measured.lab)
        if other_lab and kind(analyte) == "element":
            return Treatment(Use.LEFT_OUT_FOR_LAB)
        if other_lab and self._labs_differ_on(analyte):
            return Treatment(Use.DOUBTED)
        if both_stated:
            return Treatment(Use.AS_MEASURED)
        unusual = measured.material not in ("", WHOLE_WOOD)
        if (other_lab and _DEPENDS_ON_MATERIAL.match(analyte)) or (unusual and _shifts_in(measured.material, analyte)):
            return Treatment(Use.DOUBTED)
        return Treatment(Use.AS_MEASURED)

    def is_other_lab(self, lab: str) -> bool:
        """A sample that names no lab is taken for the reference's, unless the reference's labs disagree."""
        if not lab:
            return any(source.lab != self.lab.lower() for _, source in self.offsets)
        return bool(self.labs) and lab.lower() not in map(str.lower, self.labs)

    def _labs_differ_on(self, analyte: str) -> bool:
        """If the reference's own labs read one material differently, a further lab may too."""
        return any(
            name == analyte
            and source.lab != self.lab.lower()
            and source.material in ("", self.source(analyte).material)
            and abs(offset.shift) > CLEAR_OFFSET * offset.error
            for (name, source), offset in self.offsets.items()
        )

    def _offset(self, analyte: str, measured: Source) -> Offset | None:
        """That of a source in the reference. A material that is not stated is the lab's usual one."""
        lab, wanted = measured.lab.lower(), self.source(analyte)
        if not lab and not self.is_other_lab(lab):
            lab = self.lab.lower()
        if lab == self.lab.lower() and measured.material in ("", wanted.material):
            return None
        theirs = {
            source.material: each
            for (name, source), each in self.offsets.items()
            if (name, source.lab) == (analyte, lab)
        }
        if measured.material:
            return theirs.get(measured.material) or (theirs.get("") if lab != self.lab.lower() else None)
        return theirs.get("") or theirs.get(wanted.material) or next(iter(theirs.values()), None)


def _shifts_in(material: str, analyte: str) -> bool:
    """Whether an analyte may read otherwise in this material than in whole wood."""
    return bool(_DEPENDS_ON_MATERIAL.match(analyte)) or not EXTRACTS.search(material)
