"""The plots of TRACES statements. Where a statement gives none, its producers' countries stand in for them."""

import base64
import binascii
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
import shapely

from timbercube.errors import InputError, LimitError
from timbercube.inputs.plots.attributes import Attributes
from timbercube.inputs.plots.features import Features, faulty_row
from timbercube.inputs.plots.geojson import read_json
from timbercube.inputs.regions import countries
from timbercube.inputs.statements import Producer, read_statements
from timbercube.storage import InputFile


def read_statement_plots(file: InputFile, attributes: Attributes) -> Iterator[Features]:
    """A link to another statement is a faulty row, until the whole input is known: see `without_followed_links`."""
    for statement in read_statements(file):
        title = f"Statement {statement.reference or file.name}"
        # Commodities often share their producers.
        batches = [batch for each in dict.fromkeys(statement.producers) for batch in _plots(title, each, attributes)]
        for linked in statement.linked:
            fault = f"{title} takes plots from statement {linked}, which was not given. Add it to the plot files."
            batches.append(faulty_row(fault, plot_id=f"statement {linked}", linked=linked))
        for batch in batches:
            batch.text["reference"] = pa.repeat(statement.reference, len(batch))
            yield batch


def without_followed_links(plots: pa.Table) -> pa.Table:
    """The rows of a whole input, less the links to statements that are among them."""
    given = pc.utf8_lower(plots["reference"].unique())
    followed = pc.and_(pc.not_equal(plots["linked"], ""), pc.is_in(pc.utf8_lower(plots["linked"]), given))
    return plots.filter(pc.invert(followed)) if pc.any(followed).as_py() else plots


def _plots(title: str, producer: Producer, attributes: Attributes) -> list[Features]:
    if not producer.geojson:
        return [_country(title, producer)]
    name = f"{title}: the geolocation of a producer"
    try:
        text = producer.geojson.encode()
        batches = list(read_json(name, text if text[:1] in b"{[" else base64.b64decode(text + b"=="), attributes))
    except LimitError:
        raise
    except (binascii.Error, UnicodeError):
        return [faulty_row(f"{name} is not GeoJSON in base64. Retrieve the statement again.", country=producer.country)]
    except InputError as error:
        return [faulty_row(str(error), country=producer.country)]
    for batch in batches:
        own = batch.text_of("country")
        batch.text["country"] = pc.if_else(pc.equal(own, ""), producer.country, own)
    return batches or [_country(title, producer)]


def _country(title: str, producer: Producer) -> Features:
    cause = "gives only an address or a cadastral number" if producer.has_address else "withholds the geolocation"
    if not (found := countries().find(producer.country) if producer.country else []):
        fault = f"{title} {cause} of some goods, and names no known country for them. Ask for the plots."
        return faulty_row(fault, country=producer.country)
    outline = shapely.multipolygons(shapely.get_parts(countries().geometries[found]))
    remark = f"{title} {cause} of a producer, so all of {countries().names[found[0]]} stands in for the plots."
    text = {"plot_id": pa.array([producer.country]), "country": pa.array([producer.country])}
    return replace(Features.from_wkb([outline.wkb]), text=text, remark=remark, kind="country")
