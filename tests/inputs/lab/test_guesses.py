"""What the table stage may guess, and what it must say instead."""

import io

import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from timbercube.errors import InputError
from timbercube.inputs.lab.preview import preview_tables
from timbercube.inputs.tables import stage, text_files


@pytest.mark.parametrize(
    "header",
    [
        "Strontium ppm Sr",
        "锶(Sr)",
        "锶含量 (毫克/千克)",
        "Sr, мг/кг",
        "Sr (ppm, parts per million)",
        "ppm Sr",
        "Sr sample",
    ],
)
def test_a_header_is_read_if_every_word_is_accounted_for(samples, header):
    assert samples(f'Kind,State,id,"{header}"\nS,CA,a,5\n').values.tolist()[0][1] == 5


def test_words_that_each_stand_beside_one_symbol_are_names(samples):
    analytes = ["Ca", "Zn", "Sr"]
    assert samples("id,Calcio (Ca),Zinco (Zn),Stronzio (Sr)\na,1,2,3\n", analytes=analytes).values.tolist() == [
        [1, 2, 3]
    ]
    with pytest.raises(InputError, match="no column gives any analyte"):
        samples("id,Boden (Ca),Boden (Zn),Boden (Sr)\na,1,2,3\n", analytes=analytes)


@pytest.mark.parametrize("ids", [["CO.57", "CO.60"], ["Co57", "Ni60"], ["Ca", "B7", "B8"], list("ABCDEF")])
def test_ids_that_read_as_elements_never_turn_a_table(samples, ids):
    with pytest.raises(InputError, match=r"Its headers are: Sample, one, two\."):
        samples("Sample,one,two\n" + "".join(f"{name},1,2\n" for name in ids))


def test_the_table_that_a_refusal_offers_makes_the_file_readable(samples):
    sheet = "Board label,A1_d18O,Gehalt Sr (ppb),Sr soil,H2O(WT%)\nCO.57,24,5000,9,8\nCO.60,25,6000,9,8\n"
    with pytest.raises(InputError) as refusal:
        samples(sheet)
    first, _, *offered = str(refusal.value).splitlines()
    assert first.endswith("Its headers are: Board label, A1_d18O, Gehalt Sr (ppb), Sr soil, H2O(WT%).")
    table = samples(sheet, columns=pd.read_csv(io.StringIO("\n".join(offered))))
    assert (table.rows.sample_id.tolist(), table.values.tolist()) == (["CO.57", "CO.60"], [[24, 5], [25, 6]])


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("H2O(WT%)", 3),
        ("87Sr/86Sr_Corr", 0.71),
        ("Ca/Sr", 9),
        ("Sr_K12", 7280),
        ("18O/16O", 0.002),
        ("Sr name", "x"),
        ("18O atom%", 0.2),
    ],
)
def test_no_hint_leads_to_another_quantity(samples, header, cell):
    rows = samples(f"id,{header},Rb\na,{cell},1\n", analytes=["d2H", "d18O", "Sr", "Ca", "Rb"]).rows
    assert rows.note[0] == ""


def test_columns_can_name_a_column_by_its_place_and_turn_a_table(samples):
    assert samples(",Sr,Sr\na,5,99\n", columns={"column 1": "sample_id", "column 3": "ignore"}).values[0, 1] == 5
    table = samples("id,a,b\nX1,5,6\n", columns={"sheet.csv": "columns", "X1": "Sr"})
    assert (table.rows.sample_id.tolist(), table.values[:, 1].tolist()) == (["a", "b"], [5, 6])
    with pytest.raises(InputError, match="no column gives any analyte"):
        samples("id,a,b\nd18O,5,6\n", columns={"sheet.csv": "rows"})


@pytest.mark.parametrize("title", ["QAQC", "Standards & blanks", "CRM data"])
def test_a_worksheet_of_controls_is_named_and_can_be_asked_for(samples, files, workbook, title):
    book = {"lab.xlsx": workbook(**{"Results": [["id", "Sr"], ["a", 5]], title: [["id", "Sr"], ["HW", 6]]})}
    table = samples(book)
    assert table.rows.sample_id.tolist() == ["a"]
    assert any(f"[{title}] was not read" in note for note in table.notes)
    results, controls = preview_tables(files(book)[0], ["Sr"])
    assert (results.read_as, controls.read_as) == ("rows", "ignore")
    assert samples(book, columns={controls.key: "rows", "Results": "ignore"}).rows.sample_id.tolist() == ["HW"]


def test_a_file_that_the_user_ignores_leaves_only_a_note(samples):
    table = samples({"a.csv": "id,Sr\na,5\n", "b.csv": "id,Sr\nb,6\n"}, columns={"b.csv": "ignore"})
    assert (table.rows.sample_id.tolist(), table.notes[0]) == (["a"], "b.csv was not read, because --columns says so.")


def test_worksheets_that_repeat_rows_count_each_tree_once(reference, workbook):
    head, trees = ["id", "genus", "lon", "lat", "Sr", "Ca"], [[name, "Betula", 24, 52, 5, 6] for name in "abc"]
    again = [head, trees[0], ["b", "Betula", 24, 52, 7, 8]]
    table = reference({"trees.xlsx": workbook(Sr=[row[:5] for row in [head, *trees]], All=[head, *trees], North=again)})
    assert table.values.tolist() == [[5, 6]] * 3 + [[7, 8]]


@pytest.mark.parametrize(
    ("headers", "cells", "analytes"),
    [
        ("Strontium isotope ratio", "0.709", ["87Sr/86Sr"]),
        ("d18O,Sr", "24,0.709", ["d18O"]),
        ("Sr (mg/kg),88 (V),Rb85", "5,6,0.009", ["Sr"]),
        ("88Sr,115In", "5,360000", ["Sr"]),
    ],
)
def test_a_role_must_suit_the_values(reference, headers, cells, analytes):
    table = reference(f"Gattung,Längengrad,Breitengrad,{headers}\n" + f"Betula,24,52,{cells}\n" * 3)
    assert table.analytes == analytes


def test_a_labs_name_repeats_and_a_material_is_known_by_its_cells(samples):
    numbered = samples("id,Lab,Tratamento,Sr\na,310,celulose,1\nb,311,celulose,2\nc,312,madeira,3\n").rows
    assert (set(numbered.lab), numbered.material.tolist()) == ({""}, ["cellulose", "cellulose", "whole wood"])
    assert samples("id,Lab,Sr\na,310,1\nb,310,2\nc,310,3\n").rows.lab.tolist() == ["310"] * 3


@pytest.mark.parametrize(
    ("headers", "value"), [("d18O,P", nan), ("Sr (ppm),P", nan), ("Sr,P", 600), ("d18O,P (ppm)", 600)]
)
def test_p_with_no_unit_needs_the_company_of_other_elements(samples, headers, value):
    table = samples(f"id,{headers}\na,24,600\n", analytes=["d18O", "Sr", "P"])
    assert_array_equal(table.values[0, 2], value)
    assert ("'P' was not used" in table.rows.note[0]) == (value != 600)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,QC,d18O\nx,yes,1\na,no,24\nb,no,25\n", "QC is 'yes'"),
        ("id,QC,d18O\nx,fail,1\na,pass,24\nb,pass,25\n", "QC is 'fail'"),
        ("id,Notes,d18O\nx,bag 9 (blank),1\na,blank corrected,24\nb,,25\n", "standard or blank"),
        ("Identifier 1,Peak Nr,d18O\nx,1,0.1\nx,3,23\na,3,24\nb,3,25\n", "several peaks"),
        ("Identifier 1,d18O\nx,0\nx,23\ny,0\ny,22\na,24\nb,25\n", "several peaks"),
        ("id,d18O\na,24\nb,25\nQuality control,\nHW,1\n", "stands under 'Quality control'"),
        ("Analyte,a,a SD,b\nd18O,24,0.2,25\n", "like a summary"),
    ],
)
def test_a_row_that_may_be_no_wood_is_never_tested(samples, content, cause):
    table = samples(content)
    assert table.values[table.values[:, 0] > -99, 0].tolist() == [24, 25]
    assert table.rows.fault.str.contains(cause).any()


def test_a_ditto_mark_repeats_the_cell_above_in_any_batch(samples, monkeypatch):
    monkeypatch.setattr(text_files, "BATCH_CHARACTERS", 20)
    rows = samples('id,shipment,claim,Sr\na,S1,LV,1\nb,"""",〃,2\nc,Ditto,DO,3\nd,idem,do.,4\n').rows
    assert (rows.shipment_id.tolist(), rows.claim.tolist()) == (["S1"] * 4, ["LV", "LV", "DO", "DO"])


def test_a_claim_that_looks_merged_down_is_named_and_not_copied(samples):
    rows = samples("id,claim,Sr\na,LV,1\nb,,2\nc,PL,3\nd,,4\n").rows
    assert rows.claim.tolist() == ["LV", "", "PL", ""]
    assert rows.note.str.contains("merged cells").tolist() == [False, True, False, True]


def test_an_assumed_encoding_is_shown_on_the_rows_that_it_could_change(samples):
    rows = samples("id;Sr (µg/g)\nŁęg-1;1\nb;2\n".encode("cp1250")).rows
    assert ("'£êg-1'" in rows.note[0], "UTF-8" in rows.note[0], rows.note[1]) == (True, True, "")


def test_a_second_table_is_noticed_under_any_header(samples):
    with pytest.raises(InputError, match="row 3 starts a second table"):
        samples("id,d18O,Sr\na,24,5\nProbe,Ca,K\nb,500,600\n")


def test_a_certificate_for_one_sample_needs_no_id(samples):
    table = samples("Parameter,Result,Unit,U (k=2)\nd18O,24,‰,1\nSr,5000,ppb,2000\n")
    assert_allclose([table.values[0], table.uncertainty[0]], [[24, 5], [0.5, 1]])


def test_a_word_deep_in_a_large_table_of_plain_numbers_is_still_read(samples, monkeypatch):
    monkeypatch.setattr(text_files, "BATCH_CHARACTERS", 100)
    monkeypatch.setattr(stage, "_LARGE_BYTES", 0)
    for cell, note, fault in (("<7", "a limit", ""), ("NaN", "missing", ""), ("inf", "", "not a number")):
        rows = samples("id,Sr\n" + "".join(f"00{n},{cell if n == 150 else n + 1}\n" for n in range(200))).rows
        assert (rows.sample_id[149], note in rows.note[150], fault in rows.fault[150]) == ("00149", True, True)
        assert (rows.note + rows.fault != "").sum() == 1


def offered_table(refusal):
    return pd.read_csv(io.StringIO("\n".join(str(refusal.value).splitlines()[2:])), index_col="header", dtype=str)


def test_the_offered_table_ignores_nothing_that_is_understood(samples):
    sheet = "Board,Analyte,Value,MeasureCode,SD\na,Sr,5000,ppb,1000\nb,Sr,6000,ppb,1000\n"
    with pytest.raises(InputError) as refusal:
        samples(sheet)
    offered = offered_table(refusal)
    offered.loc["Board", "means"] = "sample_id"
    table = samples(sheet, columns=offered)
    assert_allclose([table.values[:, 1], table.uncertainty[:, 1]], [[5, 6], [1, 1]])


def test_decimal_degrees_are_not_offered_as_deuterium(samples):
    with pytest.raises(InputError) as refusal:
        samples("id,Latitude_DD,host_dD\na,-22.7,-80\n", analytes=["d2H"])
    assert offered_table(refusal).means.dropna().to_dict() == {"host_dD": "d2H"}


@pytest.mark.parametrize(("headers", "is_noted"), [("Al,P,Sr", False), ("Al,Sr,P", True), ("Sr_88,In_115,x", True)])
def test_only_a_doubtful_column_with_no_unit_gets_a_note(samples, headers, is_noted):
    notes = samples(f"id,{headers}\na,5,600,7\n", analytes=["Al", "P", "Sr"]).notes
    assert any("read as concentrations" in note for note in notes) == is_noted


@pytest.mark.parametrize("header", ["Sr", "Sr. No."])
def test_a_serial_number_is_neither_read_nor_offered_as_strontium(samples, header):
    table = samples(f"{header},id,d18O\n1,a,24\n2,b,25\n3,c,24\n")
    assert_array_equal(table.values[:, 1], [nan] * 3)
    assert "may give Sr" not in table.rows.note[0]


def test_cells_parted_by_spaces_are_refused_for_that(samples):
    with pytest.raises(InputError, match="only one column"):
        samples("Sample  d18O  Sr\na       24.1  4.5\n")


def test_numbered_columns_of_claims_or_species_all_count(samples):
    rows = samples("id,Claim 1,Claim 2,Species,Species_2,Sr\na,LV,EE,birch,pine,5\nb,,FI,birch,,6\n").rows
    assert rows[["claim", "genus"]].values.tolist() == [["LV;EE", "Betula;Pinus"], ["FI", "Betula"]]
    listed = samples("id,shipment,Sr\na,A,5\n", "shipment,Claim,Claim 2\nA,LV,EE\n", columns={"Claim 2": "ignore"})
    assert listed.rows.claim[0] == "LV"


def test_a_unit_per_100_g_may_have_a_space(samples):
    assert samples("id,Sr (mg/100 g)\na,0.5\n").values[0, 1] == 5
