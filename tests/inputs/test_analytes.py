import subprocess
import sys

import pytest

from timbercube.inputs.analytes import Heading, guess, kind, label, recognise
from timbercube.inputs.units import conversion


@pytest.mark.parametrize(
    ("header", "name", "unit"),
    [
        ("δ18O", "d18O", ""),
        ("d18O (‰)", "d18O", "‰"),
        ("δ¹⁸O VSMOW", "d18O", "‰ VSMOW"),
        ("Delta 18O [per mil vs. V-SMOW]", "d18O", "‰ VSMOW"),
        ("d18O/16O", "d18O", ""),
        ("dO18", "d18O", ""),
        ("d13C_VPDB", "d13C", "‰ VPDB"),
        ("δ15N (‰ AIR)", "d15N", "‰ AIR"),
        ("D34S", "d34S", ""),
        ("dD", "d2H", ""),
        ("δ2H", "d2H", ""),
        ("δ2H nit", "d2Hnit", ""),
        ("δ²H (nitrated) ‰", "d2Hnit", "‰"),
        ("dDnit", "d2Hnit", ""),
        ("⁸⁷Sr/⁸⁶Sr", "87Sr/86Sr", ""),
        ("Sr87_Sr86", "87Sr/86Sr", ""),
        ("208Pb/206Pb ratio", "208Pb/206Pb", ""),
        ("Sr [mg/kg]", "Sr", "mg/kg"),
        (" SR_PPM ", "Sr", "ppm"),
        ("Sr_mg_kg", "Sr", "mg/kg"),
        ("Strontium, ug g-1 dry weight", "Sr", "µg/g"),
        ("Mg mg kg⁻¹", "Mg", "mg/kg"),
        ("Sr (cps)", "Sr", "cps"),
        ("Sr (mg/L)", "Sr", "mg/l"),
        ("88Sr (counts/s)", "Sr", "cps"),
        ("Ca44", "Ca", ""),
        ("Sr_ugg ICP-MS", "Sr", "µg/g"),
        ("Sr (a.u.)", "Sr", "a.u."),
        ("%N", "N", "%"),
        ("Na", "Na", ""),
        ("NA", "Na", ""),
        ("Dy", "Dy", ""),
        ("88Sr (KED)", "Sr", ""),
        ("Strontium (Sr)", "Sr", ""),
        ("Sr - Strontium, mg/kg", "Sr", "mg/kg"),
        ("88Sr (STD)", "Sr", ""),
        ("27  Al  [ No Gas ] Conc. [ ppb ]", "Al", "ppb"),
        ("31 -> 47 P [ O2 ]", "P", ""),
        ("Sr 88 Helium KED (µg/kg)", "Sr", "µg/kg"),
        ("Sr 407.771 nm ppm", "Sr", "ppm"),
        ("Sr88(MR)", "Sr", ""),
        ("Pb Lb1 (ppm)", "Pb", "ppm"),
        ("K Kα", "K", ""),
        ("39K", "K", ""),
        ("34S (mg/kg)", "S", "mg/kg"),
        ("34S (‰)", "d34S", "‰"),
        ("?18O (‰)", "d18O", "‰"),
        ("δ18O ‰ VSMOW2", "d18O", "‰ VSMOW"),
        ("δ2H (VSMOW2-SLAP2)", "d2H", "‰ VSMOW"),
        ("δ2H non-exchangeable", "d2Hnit", ""),
        ("Non-exchangeable δ2H (‰)", "d2Hnit", "‰"),
        ("Δ13C VPDB", "d13C", "‰ VPDB"),
        ("CAO", "CaO", ""),
        ("Fe₂O₃ (wt%)", "Fe2O3", "%"),
    ],
)
def test_headers_as_labs_write_them(header, name, unit):
    assert recognise(header) == Heading(name, unit)


@pytest.mark.parametrize(
    "header",
    ["No", "No.", "year", "pH", "Sr SD", "Sr_error", "Sr (LOD)", "Sr ±", "Sr 2σ", "Sr %RSD", "Ca/Sr", "Y (m)", "C:N"],
)
def test_a_header_with_any_other_word_is_not_an_analyte(header):
    assert recognise(header) is None


@pytest.mark.parametrize("header", ["d18O precipitation", "Δ17O excess", "Δ13C", "∆13C (‰)", "13C", "d1c", "P1", ""])
def test_a_near_miss_is_not_taken_for_an_isotope(header):
    assert recognise(header) is None


@pytest.mark.parametrize("header", ["p_value", "P value", "P25", "Sr std", "115 In (ISTD) [He]", "88Sr (KED) RSD"])
def test_statistics_and_internal_standards_are_not_elements(header):
    assert recognise(header) is None


@pytest.mark.parametrize(
    ("header", "material"),
    [
        ("d13C_wood", "whole wood"),
        ("Bulk wood δ13C", "whole wood"),
        ("δ13C (α-cellulose, ‰)", "cellulose"),
        ("d13Ccell", "cellulose"),
        ("Holocellulose d13C", "holocellulose"),
    ],
)
def test_a_header_may_name_its_material(header, material):
    assert (recognise(header).name, recognise(header).material) == ("d13C", material)


def test_kinds_and_labels():
    names = ["d18O", "d2Hnit", "87Sr/86Sr", "Sr", "Fe2O3", "density"]
    assert list(map(kind, names)) == ["isotope", "isotope", "isotope", "element", "element", "other"]
    assert list(map(label, names)) == ["δ18O", "δ2Hnit", "87Sr/86Sr", "Sr", "Fe2O3", "density"]


@pytest.mark.parametrize(
    ("unit", "to", "factor"),
    [
        ("%", "mg/kg", 10_000),
        ("ppb", "ppm", 0.001),
        ("µg/g", "mg/kg", 1),
        ("", "ppm", 1),
        ("‰", "‰ VSMOW", 1),
        ("‰ VPDB", "‰ VSMOW", None),
        ("cps", "mg/kg", None),
        ("mg/l", "mg/kg", None),
    ],
)
def test_units_are_converted_or_refused(unit, to, factor):
    assert conversion(unit, to) == factor


def test_analytes_import_without_the_table_libraries():
    code = "import sys, timbercube.inputs.analytes; print({'pandas', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_an_isotope_is_mentioned_by_its_element_s_name():
    assert guess("Oxygen-18").name == "d18O"
