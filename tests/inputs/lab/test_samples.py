import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from timbercube.errors import InputError
from timbercube.inputs.lab.reading import read_samples
from timbercube.inputs.tables import stage, text_files

CLEAN = "sample_id,genus,claim,d18O,Sr\n007,Betula,NA,24.5,1520.5\n8,Pinus,P1;P2,-3.25,12\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        'Sample ID;Species;Claim;δ¹⁸O VSMOW;Sr [ppm]\r\n007;betula pendula;NA;24,5;1.520,5\r\n8;PINUS;"P1;P2";−3,25;12',
        "Report 12\n\nSR,SAMPLE_ID,GENUS,CLAIM,D18O\n%,,,,‰\n0.15205, 007 ,Betula,NA,24.5\n.0012,8,Pinus,P1;P2,-3.25\n",
        ",,,d18O,Sr\nsample_id,genus,claim,‰,ppb\n007,Betula,NA,24.5‰,1520500\n8,Pinus,P1;P2,-3.25,12000\n",
        CLEAN.replace("Sr\n", "Sr\n,,,-,-\nLOD,,,0.1,0.01\n"),
        CLEAN.replace("\n8", "\n# second batch\nsample_id,genus,claim,d18O,Sr\n8"),
        CLEAN + "\nMean,,,10.6,766\nSD,,,19.6,1067\nAnalysed by:,Ann,,,\nValid for these items only, as received\n",
    ],
)
def test_untidy_sheets_give_the_clean_result(samples, content):
    table = samples(content)
    assert table.rows[["sample_id", "genus", "claim", "note", "fault"]].values.tolist() == [
        ["007", "Betula", "NA", "", ""],
        ["8", "Pinus", "P1;P2", "", ""],
    ]
    assert_allclose(table.values, [[24.5, 1520.5], [-3.25, 12]], rtol=1e-12)


def test_the_table_says_what_it_used_ignored_and_left_out(samples):
    table = samples("No,Sample ID,Sr (%),Sr SD,Ca,year\n1,a,0.5,0.1,3,2020\n,Mean,0.5,,,\n")
    assert table.columns_used == {"Sample ID": "sample_id", "Sr (%)": "Sr", "Sr SD": "uncertainty"}
    assert table.columns_ignored == ["No", "Ca", "year"]
    assert table.notes == [
        "Sr was converted from % to mg/kg.",
        "sheet.csv row 3 (Mean 0.5) was not read as a sample.",
        "No column gives δ18O, which the cube has.",
    ]
    assert_array_equal(table.values, [[nan, 5000]])


@pytest.mark.parametrize(
    ("cell", "value", "read_as"),
    [("<0.01", 0.01, "a limit"), ("<LOD (0.2)", 0.2, "a limit"), ("> 4", 4, "a limit")]
    + [(cell, nan, "missing") for cell in ("n.d.", "ND", "<LOD", "BDL", "-", "NA", "n/a", "#N/A", "0", "-0.2")],
)
def test_harmless_cells_get_a_note(samples, cell, value, read_as):
    table = samples(f"sample_id,d18O,Sr\na,-1,{cell}\n")
    assert_array_equal(table.values, [[-1, value]])
    assert table.censored.tolist() == [[0, {"<": -1, ">": 1}.get(cell[0], 0) * (read_as == "a limit")]]
    assert table.rows[["note", "fault"]].values.tolist() == [[f"Sr: {cell} read as {read_as}.", ""]]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("1O.5", "Sr is '1O.5', which is not a number"),
        ("#DIV/0!", "not a number"),
        ("inf", "not a number"),
        ("12 ppb", "not a number"),
        ('"1,234"', "could be 1.234 or 1234"),
    ],
)
def test_a_suspect_cell_is_a_fault_and_spares_its_neighbours(samples, cell, cause):
    table = samples(f"sample_id,d18O,Sr\na,24.5,{cell}\nb,25.5,3\n")
    assert_array_equal(table.values, [[24.5, nan], [25.5, 3]])
    assert cause in table.rows.fault[0]
    assert table.rows.fault[1] == ""


def test_an_isotope_has_no_detection_limit_and_no_value_of_minus_9999(samples):
    table = samples("sample_id,d18O,Sr\na,<5,1\nb,-9999,1\nc,0,1\n")
    assert_array_equal(table.values[:, 0], [nan, nan, 0])
    assert (table.rows.fault != "").tolist() == [True, False, False]


def test_a_limit_is_converted_like_any_value(samples):
    assert samples("sample_id;Sr (%)\na;<0,01\n").values[0, 1] == 100


@pytest.mark.parametrize(("header", "unit"), [("Sr (cps),d18O", "cps"), ("d18O VPDB,Sr", "‰ VPDB")])
def test_a_unit_that_cannot_be_converted_is_a_fault(samples, header, unit):
    table = samples(f"sample_id,{header}\na,5,7\nb,,7\n", units={"Sr": "mg/kg", "d18O": "‰ VSMOW"})
    assert np.nansum(table.values, axis=1).tolist() == [7, 7]
    assert f"is in {unit}, which cannot be converted" in table.rows.fault[0]
    assert table.rows.fault[1] == ""


def test_two_columns_of_one_analyte_must_agree(samples):
    table = samples("sample_id,Sr (ppm),Sr (%)\na,300,0.03\nb,,0.01\nc,5,0.01\n")
    assert_allclose(table.values[:, 1], [300, 100, nan])
    assert table.rows.fault.tolist() == ["", "", "Two columns give Sr, as 5 and 100. Keep only one."]


def test_a_shifted_row_keeps_its_id_and_loses_its_values(samples):
    table = samples("sample_id,d18O,Sr\na,24,5,12\nb,24.5,12\n")
    assert table.rows.sample_id.tolist() == ["a", "b"]
    assert_array_equal(table.values, [[nan, nan], [24.5, 12]])
    assert "wrong columns" in table.rows.fault[0]


def test_samples_that_resemble_margins_are_kept(samples):
    ids = ["Mean", "#12", "Oak board no 12", "S9"]
    table = samples("sample_id,genus,Sr\nMean,Betula,3\n#12,,\nOak board no 12,Quercus,n.d.\nS9,,\n")
    assert table.rows.sample_id.tolist() == ids


def test_an_unmeasured_first_sample_is_not_a_row_of_units(samples):
    assert samples("Probe,Sr\nA,-\nB,2\n").rows.row.tolist() == [2, 3]


def test_a_summary_between_samples_is_never_tested(samples):
    table = samples("sample_id,Sr\na,3\nSD,0.1\nb,4\n")
    assert_array_equal(table.values[:, 1], [3, nan, 4])
    assert "summary" in table.rows.fault[1]


def test_a_second_table_with_other_columns_is_refused(samples):
    with pytest.raises(InputError, match="row 3 starts a second table"):
        samples("sample_id,d18O,Sr\na,24,5\nsample_id,Sr,d18O\nb,5,24\n")


def test_a_row_of_units_counts_below_other_margins_and_may_repeat_but_not_change(samples):
    block = "sample_id,Sr\nUnit,%\na,0.5\n"
    assert samples(block.replace("Unit", "Method,XRF\nLOD,0.01\nUnit") + block).values[:, 1].tolist() == [5000, 5000]
    with pytest.raises(InputError, match="row 4 starts a second table"):
        samples(block + block.replace("%", "ppm"))


def test_countries_that_look_like_elements_do_not_become_the_header(samples):
    table = samples("sample_id,claim,Sr\na,SE;BR;CA;RU;CL;SI;NO,5\n")
    assert table.rows[["sample_id", "claim"]].values.tolist() == [["a", "SE;BR;CA;RU;CL;SI;NO"]]


def test_a_row_without_an_id_is_named_after_its_place(samples):
    rows = samples("Title\nsample_id,Sr\na,1\n\n,2\n").rows
    assert rows[["sample_id", "file", "row"]].values.tolist() == [
        ["a", "sheet.csv", 3],
        ["sheet.csv row 5", "sheet.csv", 5],
    ]
    assert "no sample_id" in rows.note[1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("sample_id,Ca\na,1\n", "no column gives any analyte.*Its headers are: sample_id, Ca"),
        ("Piece,Analyte,Result\na,Sr,1\nb,Sr,2\n", "each measurement, but no column gives sample_id"),
        ("sample_id,Sr\n", "no rows"),
        ("sample_id,Sample ID,Sr\na,b,1\n", "columns 1 and 2 are both sample_id"),
    ],
)
def test_a_lone_unusable_sheet_is_refused(samples, content, cause):
    with pytest.raises(InputError, match=f"sheet.csv.*{cause}"):
        samples(content)


def test_a_folder_survives_its_unreadable_files_and_their_differing_columns(samples):
    table = samples({"a.csv": "id,Sr\n1,5\n", "b.csv": b"id,Sr\n\x81,1\n", "c.tsv": "d18O\tid\tlab\n24\t1\tX\n"})
    assert table.rows[["sample_id", "file", "lab"]].values.tolist() == [
        ["1", "a.csv", ""],
        ["b.csv", "b.csv", ""],
        ["1", "c.tsv", "X"],
    ]
    assert_array_equal(table.values, [[nan, 5], [nan, nan], [24, nan]])
    assert "CSV UTF-8" in table.rows.fault[1]


def test_every_worksheet_of_samples_is_read(samples, workbook):
    tabs = {
        "May": [["sample_id", "Sr"], [None, "%"], [7, 0.5], [8, "<0.01"]],
        "June": [["d18O", "sample_id"], [24.125, "007"]],
        "Contacts": [["lab", "country"], ["X", "PL"]],
    }
    table = samples({"b.xlsx": workbook(**tabs)})
    assert table.rows[["sample_id", "file", "row"]].values.tolist() == [
        ["7", "b.xlsx [May]", 3],
        ["8", "b.xlsx [May]", 4],
        ["007", "b.xlsx [June]", 2],
    ]
    assert_array_equal(table.values, [[nan, 5000], [nan, 100], [24.125, nan]])
    assert any("[Contacts]" in note for note in table.notes)


def test_a_data_frame_is_read_and_left_unchanged():
    frame = pd.DataFrame({"sample_id": [7.0, 8.0], "Sr (%)": [0.5, 0.0], "δ18O": [24.5, "n.d."], "claim": [None, "PL"]})
    before = frame.copy()
    table = read_samples(frame, ["d18O", "Sr"], {"Sr": "ppm"})
    assert table.rows.to_pandas()[["sample_id", "claim"]].values.tolist() == [["7", ""], ["8", "PL"]]
    assert_array_equal(table.values, [[24.5, 5000], [nan, nan]])
    pd.testing.assert_frame_equal(frame, before)


def test_a_sheet_read_in_many_batches_matches_pandas(samples, monkeypatch):
    monkeypatch.setattr(text_files, "BATCH_CHARACTERS", 2000)
    monkeypatch.setattr(stage, "_LARGE_BYTES", 0)
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(size=(900, 2)), columns=["d18O", "Sr"])
    frame.loc[::7, "Sr"] = nan
    table = samples(frame.to_csv(sep=";", decimal=",", na_rep="n.d.", index_label="sample_id"))
    assert_array_equal(table.values, frame.to_numpy())
    assert table.rows.row.tolist() == list(range(2, 902))
    assert (table.rows.note != "").tolist() == frame.Sr.isna().tolist()
