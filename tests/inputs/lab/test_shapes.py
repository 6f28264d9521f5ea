import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from timbercube.errors import InputError
from timbercube.inputs.tables import text_files

FORMS = {
    "long": "Sample ID,Claim,Analyte,Result,Unit\na,SE,d18O,24.5,‰\nb,CA,Sr,0.0012,%\na,SE,Sr,<5,ppm\nb,CA,d18O,22,‰\n",
    "long, with qualifiers and a claim only once": "Report 7\nid;claim;Test;Method;Flag;Value;SE\n"
    "a;SE;δ18O;IRMS;;24,5;0,1\na;;Strontium;ICP;U;5;1\nb;CA;δ18O;IRMS;;22;0,1\nb;;Strontium;ICP;;12;1\n",
    "transposed": "sample_id,a,b\nclaim,SE,CA\nd18O,24.5,22\nSr (ppb),<5000,12000\n",
    "transposed, with a title, units and an empty corner": "Lab:,Acme\n\n,Unit,LOD,a,b\n"
    "Claim,,,SE,CA\nSr,%,0.0001,<0.0005,0.0012\nd18O,‰,,24.5,22\n",
    "transposed, under Element": "Element;a;b\nd18O;24,5;22\nSr;<5;12\nclaim;SE;CA\n",
    "two header rows": "Sample,,,d18O,88 Sr [He],,\nType,Sample Name,Claim,‰,CPS,Conc. [ppb],Conc. RSD\n"
    "Sample,a,SE,24.5,10,<5000,1\nSample,b,CA,22,90,12000,2\n",
    "two header rows, as pandas writes them": "sample_id,claim,d18O,d18O,Sr,Sr\n,,mean,sd,mean,sd\n"
    "a,SE,24.5,0.1,<5,1\nb,CA,22,0.1,12,1\n",
    "groups above the analytes": ",,Wood,,Soil,\nsample_id,claim,d18O,Sr,d18O,Sr\na,SE,24.5,<5,1,2\nb,CA,22,12,3,4\n",
    "units above the analytes": ",,‰,ppb\nsample_id,claim,d18O,Sr\na,SE,24.5,<5000\nb,CA,22,12000\n",
    "a column of units": "id,claim,d18O,Units,Sr,Sr Error\na,SE,24.5,ppm,<5,1\nb,CA,22,%,0.0012,1\n",
    "units after each analyte": "id,claim,d18O,Unit,Sr,Unit\na,SE,24.5,‰,<5000,µg/kg\nb,CA,22,‰,12,ppm\n",
    "a named qualifier": "id,claim,d18O,Sr_flag,Sr\na,SE,24.5,<,5\nb,CA,22,,12\n",
    "qualifiers after each analyte": "id,claim,d18O,Q,Sr,Q\na,SE,24.5,,5,U\nb,CA,22,,12,J\n",
    "two masses of one element": "id,claim,d18O,86Sr,88Sr\na,SE,24.5,<5,<9\nb,CA,22,11.5,12.5\n",
    "a row for each instrument": "id,claim,d18O,Sr\na,SE,24.5,\nb,CA,22,\na,,,<5\nb,CA,,12\n",
    "a file for each instrument": {"1.csv": "id,claim,d18O\na,SE,24.5\nb,CA,22\n", "2.csv": "id,Sr\nb,12\na,<5\n"},
    "standards by type": "id,Type,claim,d18O,Sr\nx,Standard,SE,1,1\na,Unknown,SE,24.5,<5\ny,CalBlk,,0,0\nb,,CA,22,12\n",
    "standards by name": "id,claim,d18O,Sr\nUSGS54,SE,1,1\na,SE,24.5,<5\nBlank 2,,0,0\nb,CA,22,12\nQC 1,,3,3\n",
    "a claim filled down": "id,claim,d18O,Sr\na,SE,24.5,<5\nStd 10ppm,SE,,10\nb,CA,22,12\nBlank,CA,0,0\n",
    "standards by substance": "id,claim,d18O,Sr\nAcetanilide,,1,\na,SE,24.5,<5\nCal 10ppb,,,1\nb,CA,22,12\nLCS,,3,3\n",
    "peaks of reference gas": "Identifier 1,claim,Is Ref _,d 18O/16O,Sr\na,SE,1,0,\na,SE,0,24.5,<5\nb,CA,0,22,12\n",
    "transposed, with remarks": "id,a,b,Remarks\nclaim,SE,CA,\nd18O,２４．５,22,checked\nSr,<5,12,checked\n",
    "long, with a units row": "id,claim,analyte,result\n,,,-\na,SE,d18O,24.5\na,SE,Sr,<5\nb,CA,d18O,22\nb,CA,Sr,12\n",
    "long, with ditto marks": "id,claim,analyte,result,unit\na,SE,d18O,24.5,‰\n〃,〃,Sr,<5,ppm\n"
    "b,CA,〃,12,〃\n〃,〃,d18O,22,‰\n",
    "long, merged by sample": "id,claim,analyte,result\na,SE,d18O,24.5\n,,Sr,<5\nb,CA,d18O,22\n,,Sr,12\n",
    "long, under a row for each sample": "id,claim,analyte,result\na,SE,,\n,,d18O,24.5\n,,Sr,<5\n"
    "b,CA,,\n,,d18O,22\n,,Sr,12\n",
    "long, merged by analyte": "analyte,unit,id,claim,result\nd18O,‰,a,SE,24.5\n,,b,CA,22\n"
    "Sr,ppb,a,SE,<5000\n,,b,CA,12000\n",
    "long, with a spike among the results": "id,claim,Type,analyte,result\na,SE,,d18O,24.5\na,SE,Spike,Sr,99\n"
    "a,SE,,Sr,<5\nb,CA,,d18O,22\nb,CA,,Sr,12\n",
    "long, in pages": "id,claim,analyte,result,Detected,Dim\na,SE,d18O,24.5,Y,‰\na,SE,Sr,5000,N,ppb\n"
    "id,claim,analyte,result,Detected,Dim\nb,CA,d18O,22,Y,‰\nb,CA,Sr,12,Y,ppm\n",
    "long, with the unit in a title": "Results in ppb\nid,claim,analyte,result\n"
    "a,SE,d18O,24.5\na,SE,Sr,<5000\nb,CA,d18O,22\nb,CA,Sr,12000\n",
    "transposed, under headings": "id,a,b\nclaim,SE,CA\nMajor elements (%),,\nCa,1,1\nTraces (ppb),,\n"
    "Sr,<5000,12000\nIsotopes,,\nd18O,24.5,22\n",
    "transposed, with a row of units": "id,a,b\nclaim,SE,CA\nUnits,ppb,ppm\nd18O,24.5,22\nSr,<5000,12\n",
    "a header of five rows": "Method,,IRMS,ICP\nAnalyte,,d18O,Sr\nUnit,,‰,ppb\nLOD,,0.1,5\nSample,Claim,,\n"
    "a,SE,24.5,<5000\nb,CA,22,12000\n",
    "units and types known by their cells": "id,Rodzaj,claim,d18O,Sr,Jednostka\na,sample,SE,24.5,<5000,ppb\n"
    "x,MB,SE,1,1,ppb\nb,sample,CA,22,12,ppm\n",
    "signs known by their cells": "id,claim,d18O,Vorzeichen Sr,Sr\na,SE,24.5,<,5\nb,CA,22,,12\n",
    "a qualifier that says yes or no": "id,claim,d18O,Sr,Sr_cens\na,SE,24.5,5,TRUE\nb,CA,22,12,FALSE\n",
    "Windows-1252": "id;claim;d18O (‰);Sr (µg/g)\na;SE;24,5;<5\nb;CA;22;12\n".encode("cp1252"),
}


def assert_is_clean(table):
    assert table.rows[["sample_id", "claim", "fault"]].values.tolist() == [["a", "SE", ""], ["b", "CA", ""]]
    assert_allclose(table.values, [[24.5, 5], [22, 12]], rtol=1e-12)
    assert table.censored.tolist() == [[0, -1], [0, 0]]
    assert not table.rows.note.str.contains("not used").any()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(samples, form):
    assert_is_clean(samples(FORMS[form]))


@pytest.mark.parametrize(
    ("above", "below", "per_ppm"),
    [
        ("Results in µg/kg", "", 1000),
        ('"Concentrations in ppb (dry weight), isotopes in ‰"\nAcme Lab', "", 1000),
        ("Units:,ng/g,,\nDate:,2026-01-01,,", "", 1000),
        (",,IRMS,Gehalte in µg/kg", "", 1000),
        ("Table 2. Element contents (wt%)", "", 1e-4),
        ("Acme Lab", "Results in ppb", 1000),
        ("Ca and K in %; others in ppb, dried at 60 °C", "", 1000),
        ("Client: PPB Timber\nPb in ppb\n,%,IRMS,ICP", "", 1),
        ("Results at 95% confidence; moisture in %", "Detection limits are in ppb", 1),
    ],
)
def test_a_title_or_a_footer_gives_the_elements_their_unit(samples, above, below, per_ppm):
    table = f"id,claim,d18O,Sr\na,SE,24.5,<{5 * per_ppm}\nb,CA,22,{12 * per_ppm}"
    assert_is_clean(samples(f"{above}\n{table}\n{below}\n"))


def test_a_worksheets_name_gives_a_unit_but_a_header_overrules_it(samples, workbook):
    book = workbook(**{"Results (ppb)": [["id", "Ca (ppm)", "Sr"], ["a", 3, 5000]]})
    table = samples({"lab.xlsx": book}, analytes=("Ca", "Sr"), units={"Ca": "mg/kg", "Sr": "mg/kg"})
    assert table.values.tolist() == [[3, 5]]


def test_a_forgotten_id_among_merged_cells_gives_no_result_to_the_sample_above(samples):
    table = samples("id,analyte,result\na,Sr,1\n,d18O,20\n,Sr,2\n,d18O,30\n")
    assert_array_equal(table.values, [[20, 1], [nan, nan], [nan, nan]])
    assert table.rows.fault.str.contains("belongs to no sample").tolist() == [False, True, True]


def test_a_long_table_read_in_many_batches_is_the_same(samples, monkeypatch):
    monkeypatch.setattr(text_files, "BATCH_CHARACTERS", 50)
    assert_is_clean(samples(FORMS["long"]))


def test_worksheets_of_any_shape_complete_each_other(samples, workbook):
    book = workbook(
        samples=[["Sample ID", "Claim"], ["b", "CA"], ["a", "SE"]],
        irms=[["Sample ID", "d18O"], ["a", 24.5], ["b", 22]],
        icp=[["Sample ID", "Parameter", "Result (ppm)"], ["a", "Sr", "<5"], ["b", "Sr", 12]],
    )
    assert_is_clean(samples({"lab.xlsx": book}))


def test_a_repeat_or_a_nameless_result_in_a_long_table_is_never_mixed_in(samples):
    table = samples("id,analyte,result\na,Sr,1\na,d18O,20\na,Sr,2\n,d18O,30\n")
    assert_array_equal(table.values, [[20, 1], [nan, 2], [nan, nan]])
    assert "belongs to no sample" in table.rows.fault[2]


def test_ids_and_claims_that_read_as_elements_do_not_turn_a_table(samples):
    table = samples("claim,id,Sr\nSE,S32,1\nCA,S33,2\nBR,S34,3\nRU,P31,4\n")
    assert table.values[:, 1].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "sheets",
    [
        {"a.csv": "id,claim,Sr\nx,PL,1\n", "b.csv": "id,claim,d18O\nx,FI,2\n"},
        {"a.csv": "id,lab,Sr\nx,A,1\n", "b.csv": "id,lab,d18O\nx,B,2\n"},
        {"a.csv": "id,Sr\nx,1\n", "b.csv": "id,Sr,d18O\nx,1,2\n"},
        {"a.csv": "id,Sr\n1,1\n", "b.csv": "id,d18O\n1,2\n"},
    ],
)
def test_rows_that_may_be_two_samples_stay_apart(samples, sheets):
    assert len(samples(sheets).rows) == 2


def test_each_shipments_folder_is_merged_on_its_own(samples):
    sheets = {f"{name}/irms.csv": f"id,d18O\n1,{value}\n" for name, value in (("A", 20), ("B", 21))}
    sheets |= {f"{name}/xrf.csv": f"id,Sr\n1,{value}\n" for name, value in (("A", 5), ("B", 6))}
    table = samples(sheets, "shipment_id,claim\nA,PL\nB,FI\n")
    assert (table.rows.claim.tolist(), table.values.tolist()) == (["PL", "FI"], [[20, 5], [21, 6]])


def test_a_merged_sample_keeps_each_analytes_material(samples):
    rows = samples({"a.csv": "id,material,Sr\nx,Wood,1\n", "b.csv": "id,material,d18O\nx,α-cellulose,2\n"}).rows
    assert rows[["material", "material:d18O"]].values.tolist() == [["whole wood", "cellulose"]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,Ca,Qualifier,Sr\na,3,<,5\n", "qualifier beside Sr"),
        ("id,Units,Sr\na,pcs,5\nb,ppm,5\n", "Sr is in pcs"),
        ("id,Sr\n,ppm (x1000)\na,5\n", "cannot be converted"),
        ("id,Units,Sr (ppm)\na,%,5\n", "in ppm by its header, but in % by its row"),
        ("id,Units,Sr\na,,5\nb,ppb,5\n", "no unit on this row"),
        ("Major elements in %; traces in ppb\nid,Sr\na,5\n", "could be in % or ppb"),
        ("id,Sr\nMB-1,5\nB-1,5\n", "like that of a lab's own standard or blank"),
        ("id,Sr\nQC-1,5\nQC-2,5\n", "like that of a lab's own standard or blank"),
        ("id,claim,Sr\nQC-1,SE,5\nB-1,SE,5\n", "like that of a lab's own standard or blank"),
        ("id,86Sr,88Sr\na,5,50\n", "Two columns give Sr"),
        ("id,Type,Sr\na,Standard,5\nb,Premium,5\n", "may be the lab's own standard"),
    ],
)
def test_what_stays_unclear_is_a_fault(samples, content, cause):
    table = samples(content)
    assert cause in table.rows.fault[0]
    assert_array_equal(table.values[0], [nan, nan])


def test_a_sample_that_is_only_named_like_a_standard_is_kept(samples):
    assert len(samples("id,claim,Sr\nQC-11,CA,5\n").rows) == 1
    assert samples("id,Sr\nQC-11,5\n", "sample_id,claim\nQC-11,CA\n").values[:, 1].tolist() == [5]
    for content in ("id,Sr\nMB-1,5\nMB-2,6\n", "id,genus,Sr\nMB-1,Betula,5\nB-1,Betula,6\n"):
        assert samples(content).values[:, 1].tolist() == [5, 6]
    assert "row 2 (QC-11)" in samples("id,Sr\nQC-11,5\na,5\n").notes[0]


def test_a_blank_is_found_among_thousands_of_samples(samples):
    table = samples("id,Sr\n" + "".join(f"S-{row},5\n" for row in range(2000)) + "Blank 12,1\nMB-07,1\n")
    assert table.rows.sample_id[table.rows.fault != ""].tolist() == ["MB-07"]
    assert len(table.rows) == 2001


def test_tables_side_by_side_in_different_orders_are_refused(samples):
    with pytest.raises(InputError, match="side by side"):
        samples("Sample ID,d18O,,Sample,Sr\na,24.5,,b,12\nb,22,,a,5\n")


def test_a_sheet_and_its_manifest_may_be_in_different_encodings(samples):
    sheet = "id;Sr\nJyväskylä-1;5\nMélèze-2;6\n".encode("cp1252")
    assert samples(sheet, "sample_id,claim\nJyväskylä-1,PL\nMélèze-2,CZ\n").rows.claim.tolist() == ["PL", "CZ"]


@pytest.mark.parametrize(("ours", "theirs"), [("site", "ID"), ("site", "Code"), ("Stand", "Stand")])
def test_sites_are_found_by_the_column_whose_cells_match(reference, workbook, ours, theirs):
    trees = [["id", "genus", ours, "Sr"], *([name, "Betula", name.upper(), 5] for name in "abc")]
    sites = [[theirs, "lon", "lat"], ["B", 25, 53], ["A", 24, 52]]
    rows = reference({"reference.xlsx": workbook(trees=trees, sites=sites)}).rows
    assert_array_equal(rows.lon, [24, 25, nan])
    assert "no one clear row for C" in rows.fault[2]


def test_a_reference_may_be_spread_over_tables_of_sites_trees_and_results(reference):
    table = reference(
        {
            "icp.csv": "sample_id,Sr\nT2,6\nT1,5\nT3,7\n",
            "irms.csv": "sample_id,d18O\nT1,20\nT2,21\n",
            "sites.csv": 'site,"GPS (lat, lon)",Ca\nA,"52.5, 24.5",900\nB,"53.5, 25.5",800\n'
            'C,"1.5, 2.5",1\nC,"3.5, 4.5",1\n',
            "trees.csv": "sample_id,species,site\nT1,birch,A\nT2,birch,B\nT3,birch,C\n",
        }
    )
    assert table.rows[["sample_id", "genus", "lon"]].values.tolist()[:2] == [
        ["T2", "Betula", 25.5],
        ["T1", "Betula", 24.5],
    ]
    assert (table.analytes, table.values[:2].tolist()) == (["Sr", "d18O"], [[6, 21], [5, 20]])
    assert "sites.csv has no one clear row for C" in table.rows.fault[2]
