"""TRACES statements, with the element names of the published schemas."""

import base64
import json

import pyarrow as pa
import pytest
import shapely

from tests.inputs.plots.samples import collection, feature, polygon, ring
from timbercube import check_plots
from timbercube.errors import InputError
from timbercube.inputs.plots import fetch_plots, stream_plots
from timbercube.inputs.statements import is_statement, read_statements


def geolocation(place, lon=25.5):
    text = json.dumps(collection(feature(polygon(ring(lon)), ProductionPlace=place)))
    return f"<m:geometryGeojson>{base64.encodebytes(text.encode()).decode()}</m:geometryGeojson>"


def producer(country, location=""):
    return f"<m:producers><m:country>{country}</m:country>{location}</m:producers>"


def commodity(producers, measure="", species="Betula pendula"):
    return f"""<r:commodities><m:descriptors><m:goodsMeasure>{measure}</m:goodsMeasure></m:descriptors>
        <m:speciesInfo><m:scientificName>{species}</m:scientificName></m:speciesInfo>{producers}</r:commodities>"""


@pytest.fixture
def saved(tmp_path):
    def save(body, head="<r:referenceNumber>26LVTEST000001</r:referenceNumber>", encoding="utf-8"):
        spaces = 'xmlns:r="http://ec.europa.eu/tracesnt/certificate/eudr/retrieval/v2" xmlns:m="m" xmlns:S="s"'
        text = f"<S:Envelope {spaces}><S:Body><r:Response><r:statement>{head}{body}</r:statement></r:Response></S:Body>"
        (tmp_path / "dds.xml").write_text(text + "</S:Envelope>", encoding)
        return fetch_plots(tmp_path)[0]

    return save


def plots_of(file):
    return pa.concat_tables(stream_plots([file])).to_pandas()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_statement_gives_each_producers_plots_once(saved, encoding):
    latvian = producer("LV", geolocation("Mežs"))
    file = saved(commodity(latvian) + commodity(latvian + producer("EE", geolocation("B", 26))), encoding=encoding)
    assert is_statement(file.path)
    assert plots_of(file)[["plot_id", "country", "reference"]].values.tolist() == [
        ["Mežs", "LV", "26LVTEST000001"],
        ["B", "EE", "26LVTEST000001"],
    ]


def test_a_statement_gives_what_a_manifest_needs(saved):
    old = "<m:volume>10.10</m:volume><m:netWeight>7000</m:netWeight>"
    new = "<m:supplementaryUnit>20.2</m:supplementaryUnit>"
    new += "<m:supplementaryUnitQualifier>MTQ</m:supplementaryUnitQualifier>"
    status = "<r:status><m:status>AVAILABLE</m:status><m:date>2026-03-04T11:05:00.000</m:date></r:status>"
    operator = "<r:operator><m:name>Importer</m:name><m:country>DE</m:country></r:operator>"
    goods = commodity(producer("LV"), old) + commodity(producer("EE") + producer("LV"), new, "Pinus sylvestris")
    (statement,) = read_statements(saved(status + operator + goods))
    assert (statement.reference, statement.date, statement.volume_m3) == ("26LVTEST000001", "2026-03-04", "30.3")
    assert statement.species == ["Betula pendula", "Pinus sylvestris"]
    assert [each.country for each in statement.producers] == ["LV", "EE", "LV"]


def test_a_submission_is_known_by_its_internal_reference_and_not_the_operators(saved):
    head = """<m:internalReferenceNumber>SH-7</m:internalReferenceNumber>
        <m:operator><m:referenceNumber><m:identifierValue>DE1</m:identifierValue></m:referenceNumber></m:operator>"""
    assert read_statements(saved(commodity(producer("LV")), head))[0].reference == "SH-7"


ADDRESS = """<m:producers><m:producerCountry>FI</m:producerCountry><m:producerLocation>
    <m:postalAddress><m:producerCity>Oulu</m:producerCity></m:postalAddress></m:producerLocation></m:producers>"""


@pytest.mark.parametrize(
    ("written", "cause", "inside"), [(producer("FJ"), "withholds", (178, -17.8)), (ADDRESS, "an address", (26, 65))]
)
def test_a_producer_without_geolocation_falls_back_to_its_country(saved, written, cause, inside):
    table = plots_of(saved(commodity(producer("LV", geolocation("A")) + written)))
    assert table[["kind", "outcome"]].values.tolist() == [["plot", "ok"], ["country", "repaired"]]
    assert cause in table.remark[1]
    assert shapely.from_wkb(table.geometry[1]).contains(shapely.Point(inside))


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (commodity(""), "names no known country"),
        (commodity(producer("LV", "<m:geometryGeojson>eyJ0eXBl</m:geometryGeojson>")), "not GeoJSON"),
        ("<r:associateStatement><r:referenceNumber>25X</r:referenceNumber></r:associateStatement>", "statement 25X"),
        ("<r:groupedDeclarations><m:groupedDeclaration>25X</m:groupedDeclaration></r:groupedDeclarations>", "25X"),
    ],
)
def test_ground_that_a_statement_does_not_give_is_an_error_row(saved, more, cause):
    table = plots_of(saved(commodity(producer("LV", geolocation("A"))) + more))
    assert table.outcome.tolist() == ["ok", "error"]
    assert cause in table.reason[1]


def test_an_answer_without_commodities_is_refused(saved):
    with pytest.raises(InputError, match="no TRACES statement"):
        plots_of(saved(""))


@pytest.mark.parametrize("in_base64", [True, False])
def test_a_statement_saved_as_json_is_read_as_its_xml_is(tmp_path, in_base64):
    plots = collection(feature(polygon(), ProductionPlace="A"))
    located = base64.b64encode(json.dumps(plots).encode()).decode() if in_base64 else plots
    goods = {
        "descriptors": {"goodsMeasure": {"volume": 12.5}},
        "producers": [{"country": "LV", "geometryGeojson": located}],
    }
    (tmp_path / "dds.json").write_text(json.dumps({"statement": {"referenceNumber": "26A", "commodities": [goods]}}))
    (file,) = fetch_plots(tmp_path)
    assert plots_of(file)[["plot_id", "country", "reference", "outcome"]].values.tolist() == [["A", "LV", "26A", "ok"]]
    assert read_statements(file)[0].volume_m3 == "12.5"


def test_a_link_to_a_statement_in_another_file_is_no_error(saved, tmp_path):
    saved(commodity(producer("LV", geolocation("A")))).path.rename(tmp_path / "first.xml")
    link = "<r:associateStatement><r:referenceNumber>26lvtest000001</r:referenceNumber></r:associateStatement>"
    saved(commodity("") + link, head="<r:referenceNumber>26TRADER</r:referenceNumber>")
    assert check_plots(tmp_path)[["plot_id", "outcome"]].values.tolist() == [["A", "ok"]]
