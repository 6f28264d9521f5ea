import numpy as np
import pytest

from timbercube.errors import InputError
from timbercube.inputs.lab.reading import read_samples

FILLED = ["sample_id", "shipment_id", "claim", "supplier", "genus", "fault"]


def test_sheets_are_matched_by_file_name_and_a_shipments_claims_are_joined(samples):
    rows = samples(
        {"A.csv": "sample_id,Sr\n1,5\n2,6\n", "007.csv": "sample_id,Sr\n1,7\n"},
        "Shipment;Claim;Supplier;Species\nA;P2;Acme;Betula pendula\n007;CA;Birk;\nA;P1;Acme;\nA;P2;;\n",
    ).rows
    assert rows[FILLED].values.tolist() == [
        ["1", "007", "CA", "Birk", "", ""],
        ["1", "A", "P2;P1", "Acme", "Betula", ""],
        ["2", "A", "P2;P1", "Acme", "Betula", ""],
    ]


def test_a_sample_row_gives_the_shipment_and_a_shipment_row_the_rest(samples):
    rows = samples("sample_id,Sr\na,5\nb,6\n", "sample_id,shipment_id,claim\na,A,\n,A,PL\n").rows
    assert rows[["shipment_id", "claim", "fault"]].values.tolist() == [["A", "PL", ""], ["", "", ""]]
    assert "manifest does not list" in rows.note[1]


def test_ids_that_repeat_between_sheets_never_take_each_others_claim(samples):
    sheets = dict.fromkeys(["A.csv", "B.csv", "other.csv"], "sample_id,Sr\n1,5\n")
    rows = samples(sheets, "shipment_id,sample_id,claim\nB,1,FI\nA,1,PL\n").rows
    assert rows[["claim", "fault"]].values.tolist() == [["PL", ""], ["FI", ""], ["", ""]]


def test_a_manifest_row_that_matches_nothing_stays(samples):
    table = samples("sample_id,shipment_id,Sr\na,A,5\n", "shipment_id,sample_id,claim\nA,,PL\nB,,FI\nC,z,SE\n,,RU\n")
    assert table.rows[["sample_id", "shipment_id", "claim", "file", "row"]].values.tolist() == [
        ["a", "A", "PL", "sheet.csv", 2],
        ["manifest.csv row 3", "B", "FI", "manifest.csv", 3],
        ["z", "C", "SE", "manifest.csv", 4],
        ["manifest.csv row 5", "", "RU", "manifest.csv", 5],
    ]
    assert np.isnan(table.values[1:]).all()
    assert table.rows.unsampled.tolist() == [False, True, True, False]
    assert (table.rows.fault != "").tolist() == [False, False, False, True]
    for fault, cause in zip(
        (table.rows.note + table.rows.fault)[1:], ["shipment B", "sample z", "neither"], strict=True
    ):
        assert cause in fault


@pytest.mark.parametrize(
    ("role", "own", "listed", "kept", "is_fault"),
    [
        ("claim", "P1", ["P1", "P2"], "P1", False),
        ("claim", "PL", ["FI"], "PL;FI", True),
        ("genus", "Pinus", ["Betula", "Pinus"], "Pinus", False),
        ("genus", "Pinus", ["Betula"], "Pinus", True),
        ("genus", "", ["Betula", "Pinus", "Pinus sylvestris/birch"], "Betula;Pinus", False),
        ("shipment_id", "A", ["B"], "A", True),
        ("shipment_id", "", ["A", "B"], "A", True),
        ("supplier", "Acme", ["Acme Ltd"], "Acme", False),
    ],
)
def test_a_conflict_between_sheet_and_manifest_is_a_fault(samples, role, own, listed, kept, is_fault):
    manifest = f"sample_id,{role}\n" + "".join(f"a,{value}\n" for value in listed)
    rows = samples(f"sample_id,{role},Sr\na,{own},5\n", manifest).rows
    assert (rows[role].tolist(), bool(rows.fault[0])) == ([kept], is_fault)


def test_a_ragged_manifest_row_casts_doubt_on_its_samples(samples):
    rows = samples("sample_id,Sr\na,5\nb,6\n", "sample_id;claim\na;P1;P2\nb;P3\n").rows
    assert rows.fault[0].startswith("manifest.csv row 2: The header has 2 cells")
    assert rows.fault[1] == ""


def test_an_unreadable_sheet_still_belongs_to_its_shipment(samples):
    rows = samples({"A.csv": "sample_id,Sr\n1,5\n", "B.xlsx": b"PK\x03\x04"}, "shipment_id,claim\nA,PL\nB,FI\n").rows
    assert rows[["sample_id", "shipment_id"]].values.tolist() == [["1", "A"], ["B.xlsx", "B"]]


def test_a_manifest_kept_among_the_sheets_is_not_one_of_them(files):
    folder = files({"A.csv": "sample_id,Sr\n1,5\n", "manifest.csv": "shipment_id,claim\nA,PL\n"})
    assert read_samples(folder, ["Sr"], {}, folder[1:]).rows["claim"].to_pylist() == ["PL"]


def test_a_manifest_needs_an_id_column(samples):
    with pytest.raises(InputError, match=r"manifest\.csv: no column gives shipment_id or sample_id"):
        samples("sample_id,Sr\na,5\n", "container,claim\nA,PL\n")


@pytest.mark.parametrize(("role", "claims"), [("sample_id", ["FI", "LV"]), ("shipment_id", ["FI;LV", "FI;LV"])])
def test_letter_case_tells_samples_apart_only_if_the_manifest_does_and_shipments_never(samples, role, claims):
    sheet = "sample_id,shipment_id,Sr\n" + "".join(f"{name},{name},5\n" for name in ("feb-1", "a", "A"))
    rows = samples(sheet, f"{role},claim\nFEB-1,SE\na,FI\nA,LV\n").rows
    assert rows.claim.tolist() == ["SE", *claims]


def test_rows_say_what_the_manifest_gives_their_whole_shipment(samples):
    manifest = "shipment_id,sample_id,claim,genus\nA,,P1,birch\nA,,P2,\nB,b,FI,pine\nC,,SE,\n"
    rows = samples("sample_id,shipment_id,claim,Sr\na,a,P1,5\nb,B,,6\n,A,,7\n", manifest).rows
    assert rows[["listed_claim", "listed_genus", "unnamed"]].values.tolist() == [
        ["P1;P2", "Betula", False],
        ["", "", False],
        ["P1;P2", "Betula", True],
        ["SE", "", True],
    ]
