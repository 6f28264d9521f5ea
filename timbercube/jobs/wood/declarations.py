"""Check each row of a manifest against its specimen's photographs."""

import posixpath
from functools import cache, partial

import numpy as np
import pandas as pd

from timbercube.inference.wood.declared import DeclaredEvidence, Finding, Ground, most_favourable
from timbercube.inference.wood.model import Model
from timbercube.inference.wood.names import DeclaredWood, Names, words
from timbercube.inference.wood.shoots import CameraSigns
from timbercube.inputs.lab.genera import latin, read_woods
from timbercube.jobs.wood.judging import ImageFindings
from timbercube.reports.wood_sentences import INCOMPLETE_ROW, declared_reason


def check_declared(
    manifest: pd.DataFrame, findings: ImageFindings, model: Model, cameras: CameraSigns, alpha: float
) -> pd.DataFrame:
    """A row for each of the manifest's, in order."""
    evidence = DeclaredEvidence.of(findings.judged, model.classifier.collections, cameras)
    meanings_of = cache(partial(_meanings, Names(model.classes, model.merges)))
    specimens = findings.images["specimen"].iloc[findings.readable]
    images_of = specimens.groupby(specimens).indices
    top_of = dict(zip(findings.specimens["specimen"], findings.specimens["top1"].fillna(""), strict=True))
    by_file_name, rows = _by_file_name(findings), []
    for sample_id, declared, fault in manifest.itertuples(index=False):
        specimen = sample_id if sample_id in top_of else by_file_name.get(sample_id, "")
        meanings, images = meanings_of(declared), images_of.get(specimen, np.empty(0, int))
        if fault or not sample_id or not words(declared):
            finding, level, reason = Finding(Ground.INCOMPLETE_ROW), "", fault or INCOMPLETE_ROW
        else:
            each = [evidence.assess(meaning, images, alpha) for meaning in meanings]
            best = most_favourable(each)
            finding, level = each[best], meanings[best].level
            camera = next((cameras.names[image] for image in images if not cameras.known[image]), "")
            reason = declared_reason(finding.ground, level, camera, alpha)
        rows.append(
            {
                "sample_id": sample_id,
                "declared": declared,
                "verdict": finding.verdict,
                "p_value": finding.p_value,
                "level": "" if np.isnan(finding.p_value) else level,
                "genus_contradicted": finding.genus_contradicted,
                "top1": top_of.get(specimen, ""),
                "plausible": ";".join(model.classes[wood] for wood in finding.plausible),
                "reason": reason,
            }
        )
    return pd.DataFrame(rows)


def _meanings(names: Names, declared: str) -> list[DeclaredWood]:
    """One for each wood in a cell. A class's own name counts as it is, and any other trade name as its genus."""
    woods = [declared] if names.knows(declared) else read_woods(declared) or [declared]
    return [names.meaning(wood if names.knows(wood) else latin(wood)) for wood in woods]


def _by_file_name(findings: ImageFindings) -> dict[str, str]:
    """A photograph without a specimen also answers to its file's name, bare or not, unless another shares it."""
    found: dict[str, str] = {}
    for photo in findings.photos:
        if not photo.specimen:
            name = posixpath.basename(photo.path)
            for key in (name, posixpath.splitext(name)[0]):
                found[key] = photo.path if found.get(key, photo.path) == photo.path else ""
    return found
