import pytest

from timbercube.inputs.lab.reading import read_manifest

STATEMENT = """<statement xmlns="http://ec.europa.eu/tracesnt/certificate/eudr/model/v1">
<referenceNumber>26LV1</referenceNumber><status><date>2026-03-09T10:00:00</date></status>
<commodities><descriptors><goodsMeasure><volume>24.5</volume></goodsMeasure></descriptors>
<speciesInfo><scientificName>Betula pendula</scientificName></speciesInfo>
<speciesInfo><commonName>Scots pine</commonName></speciesInfo></commodities></statement>"""
PAPERWORK = ["reference", "date", "volume"]


def test_a_shipments_references_date_and_volume_reach_each_of_its_samples(samples):
    manifest = (
        "Shipment;Claim;Species;DDS reference;Date;Volume (m³)\n"
        "A;P1;birch;R1;14.03.2026;20,5\nA;P2;birch;R1;14.03.2026;20,5\nA;P3;pine;R2;1 Mar 2026;4\n"
        "B;P4;oak;;46082;7 m3\nTotal;;;;;31,5\n"
    )
    rows = samples("id,shipment,Sr\na,A,1\nb,A,2\n", manifest).rows
    assert rows[PAPERWORK].values.tolist() == [["R1;R2", "2026-03-01", 24.5]] * 2 + [["", "2026-03-01", 7]]


@pytest.mark.parametrize(
    ("sheets", "more", "claim"),
    [
        ("id,shipment,Sr\na,26LV1,5\n", {}, "26LV1"),
        ({"SH-1.csv": "id,Sr\na,5\n"}, {}, "26LV1"),
        ("id,claim,Sr\na,26LV1,5\n", {}, "26LV1"),
        ("id,shipment,claim,Sr\na,X,26LV1,5\n", {}, "26LV1"),
        ("id,shipment,claim,Sr\na,SH-1,P7,5\n", {}, "P7"),
        ("id,Sr\na,5\n", {"list.csv": "sample_id,shipment,reference\na,X,26LV1\n"}, "26LV1"),
    ],
)
def test_a_statement_is_the_manifest_of_the_shipment_that_names_it(samples, sheets, more, claim):
    rows = samples(sheets, {"SH-1.xml": STATEMENT} | more).rows
    assert rows[["claim", "genus", "fault", *PAPERWORK]].values.tolist() == [
        [claim, "Betula;Pinus", "", "26LV1", "2026-03-09", 24.5]
    ]


def test_a_statement_without_samples_is_a_shipment_of_its_own(samples, files):
    rows = samples("id,Sr\na,5\n", {"SH-1.xml": STATEMENT}).rows
    assert rows[["shipment_id", "claim", "unsampled"]].values.tolist()[1] == ["26LV1", "26LV1", True]
    alone = read_manifest(files({"SH-1.xml": STATEMENT})).rows
    assert alone.select(["shipment_id", "claim", "volume"]).to_pylist() == [
        {"shipment_id": "26LV1", "claim": "26LV1", "volume": 24.5}
    ]


def test_a_shipment_names_its_statement_in_any_case_and_with_composed_accents(samples):
    rows = samples("id,shipment,Sr\na,envío-1,5\n", {"ENVI\u0301O-1.xml": STATEMENT}).rows
    assert rows.shipment_id.tolist() == ["envío-1"]
    assert "Pinus" in rows.genus[0]
    rows = samples({"sh-1.csv": "id,Sr\na,5\n"}, {"SH-1.xml": STATEMENT}).rows
    assert rows.shipment_id.tolist() == ["sh-1"]


def test_a_shipment_in_another_letter_case_gets_all_its_paperwork(samples):
    manifest = "shipment_id,claim,volume,date\nSH-1,LV,20,2026-03-14\nSh-1,EE,5,\n"
    rows = samples("id,shipment,Sr\na,sh-1,5\n", manifest).rows
    assert rows[["claim", "volume", "date"]].values.tolist() == [["LV;EE", 25, "2026-03-14"]]


def test_a_volume_in_another_unit_is_left_out_and_named(samples):
    manifest = "shipment,Volume,Unit\nA,2000,kg\nB,5,m³\nC,6,\nD,7 m3,CBM\nE,,t\n"
    table = samples("id,shipment,Sr\n" + "".join(f"{name},{name},5\n" for name in "ABCDE"), manifest)
    assert table.rows.volume.fillna(-1).tolist() == [-1, 5, 6, 7, -1]
    assert any("'2000 kg'" in note and note.endswith(": 1.") for note in table.notes)
