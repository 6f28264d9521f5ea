"""The page, in a browser: sending batches, and what they do to the register."""

import json
import os
import re

import httpx
import numpy as np
import pandas as pd
import pytest
import rasterio
from playwright.sync_api import expect

from tests.fixtures.study import plots_at
from tests.web.browsing import QUICK_KEY_MS, TOKEN, choose_files, downloaded, has_loaded, lists, shows_shipment
from timbercube.web.server import create_app
from timbercube.web.users import User, add_user
from timbercube.web.wording import FIELD_LABELS

HOME = "home.geojson", json.dumps(plots_at(home=(25, 57)))


def sheet(name, table):
    return name, table.to_csv(index=False)


def previews(page, summary):
    expect(page.locator("#read")).to_have_text(summary)
    expect(page.locator("#preview")).to_have_attribute("aria-busy", "false")


@pytest.fixture
def api(live):
    with httpx.Client(base_url=live, params={"token": TOKEN}, timeout=120) as client:
        yield client


def test_an_upload_is_shown_corrected_and_screened_and_leaves_nothing_in_the_form(page, visit, batch, tmp_path):
    (samples := tmp_path / "март.csv").write_text(batch[0][1][1].replace("shipment_id", "Kiste").replace("LOT", "BOX"))
    visit(view="new")
    page.set_input_files("[name=samples]", samples)
    choose_files(page, "plots", batch[1][1], batch[2][1])
    previews(page, "2 samples, 2 claimed plots")
    expect(page.locator("#preview")).to_contain_text("Not used: Kiste.")
    page.get_by_label("Meaning of Kiste").select_option("shipment_id")
    previews(page, "2 samples, 2 shipments, 2 claimed plots")

    samples.write_text(samples.read_text().replace("BOX-2", "BOX-22"))
    os.utime(samples, (0, samples.stat().st_mtime + 5))
    page.get_by_role("button", name="Screen").click()
    expect(page.locator("#submit .error")).to_contain_text("март.csv has changed on disk")
    page.set_input_files("[name=samples]", samples)
    page.get_by_role("button", name="Apply them to these files too").click()
    previews(page, "2 samples, 2 shipments, 2 claimed plots")
    expect(page.locator("#foreseen")).to_contain_text("1 rejected, 0 not assessed, 1 not rejected")
    page.get_by_role("button", name="Screen").click()
    expect(page.locator("#outcome")).to_contain_text("1 rejected, 0 not assessed, 1 not rejected")
    has_loaded(page)
    name, table = downloaded(page, "shipments.csv")
    assert name.startswith("март-screen")
    assert "BOX-22" in table
    page.get_by_role("link", name="Open the queue").click()
    shows_shipment(page, "BOX-22")
    page.get_by_role("link", name="New batch").click()
    expect(page.get_by_role("button", name="Screen")).to_be_disabled()
    expect(page.locator(".files li")).to_have_count(0)


def test_the_preview_shows_each_fault_that_the_result_would_in_the_forms_own_words(page, visit, study):
    trees = study.trees(25, 57, 3, claim=["home", "hoem", "home"], seed=5).assign(genus=["Betula", "Betula", "Betla"])
    visit(view="new")
    choose_files(page, "samples", sheet("lab.csv", trees))
    preview = page.locator("#preview")
    expect(preview).to_contain_text("The claim home cannot be tested")
    choose_files(page, "plots", HOME)
    previews(page, "3 samples, 1 claimed plot")
    for fault in ("The claim hoem cannot be tested", "Betla"):
        expect(preview).to_contain_text(fault)
    page.locator("[name=lab]").press_sequentially("Other", delay=QUICK_KEY_MS)
    expect(preview).to_contain_text(re.compile("the lab Other is not the reference's.*“Bridge”"))
    assert "--" not in preview.inner_text()

    labels = page.evaluate(
        "import('./static/fields.js').then(({ FIELDS }) => Object.values(FIELDS).map((f) => f.label))"
    )
    assert set(FIELD_LABELS.values()) <= set(labels)


def test_a_correction_stays_with_its_sheet_takes_a_unit_and_is_saved_with_the_loaded_ones(page, visit, study):
    first, second = (study.trees(25, 57, 2, claim="Latvia", seed=seed, Kiste="K", Wer="Holz") for seed in (6, 7))
    visit(view="new")
    choose_files(page, "samples", sheet("first.csv", first.assign(Sr=first.Sr * 1000)))
    choose_files(page, "columns", ("ours.csv", "header,means\nWer,supplier\n"))
    page.get_by_label("Meaning of Kiste").select_option("shipment_id")
    previews(page, "2 samples, 1 shipment")
    expect(doubts := page.locator("#preview .notice", has_text="Sr is")).not_to_have_count(0)
    page.get_by_label("Unit of Sr").press_sequentially("µg/kg\n", delay=QUICK_KEY_MS)
    expect(doubts).to_have_count(0)
    _, saved = downloaded(page, "Save these corrections")
    rows = {row.replace('"', "").rstrip(",") for row in saved.splitlines()[1:]}
    assert rows == {"Wer,supplier", "Kiste,shipment_id", "Sr,Sr,µg/kg"}

    choose_files(page, "samples", sheet("second.csv", second))
    previews(page, "4 samples")
    expect(page.locator("#set-aside")).to_contain_text("Kiste means shipment_id")


def test_a_worksheet_is_left_out_from_the_preview(page, visit, study, tmp_path):
    with pd.ExcelWriter(tmp_path / "lab.xlsx") as workbook:
        for seed, name in enumerate(["March", "Trial"]):
            study.trees(25, 57, 2, claim="Latvia", seed=seed + 20).to_excel(workbook, sheet_name=name, index=False)
    visit(view="new")
    page.set_input_files("[name=samples]", tmp_path / "lab.xlsx")
    previews(page, "4 samples")
    page.get_by_label(re.compile("How .*Trial.* is read")).select_option("ignore")
    previews(page, "2 samples")


def test_each_job_has_a_form_of_its_own_and_a_batch_is_withdrawn_with_a_reason(page, visit):
    manifest = "may.csv", "shipment_id,genus,claim\nMAY-1,Betula,Latvia\nMAY-2,Betula,Poland\n"
    visit(view="new", job="plan")
    choose_files(page, "manifest", manifest)
    page.get_by_role("link", name="Compare").click()
    expect(page.locator("[name=b]")).to_be_visible()
    expect(page.locator(".files li")).to_have_count(0)
    page.get_by_role("link", name="Plan").click()
    page.locator("[name=budget]").press_sequentially("1.5", delay=QUICK_KEY_MS)
    expect(page.locator("#preview")).to_contain_text("The field budget must be a whole number")
    page.fill("[name=budget]", "1")
    previews(page, "2 shipments")
    page.get_by_role("button", name="Plan").click()
    expect(page.locator("#table td:nth-child(2)")).to_have_text(["yes", "no"])
    page.get_by_label("Reason").press_sequentially("A trial\n", delay=QUICK_KEY_MS)
    expect(page.locator("#batch-notice")).to_contain_text(re.compile("operator withdrew this batch.*A trial", re.S))
    page.get_by_role("link", name="Log").click()
    expect(page.locator("#log tr").nth(1)).to_contain_text("A trial")
    page.get_by_role("link", name="Batches").click()
    expect(page.locator("#batches b")).to_have_count(4)


def test_a_batch_is_replaced_with_its_files_and_column_meanings_kept(page, visit, api, study):
    trees = study.trees(25, 57, claim="home", seed=8, Kiste="BOX-1")
    files, fields = {"samples": sheet("lab.csv", trees), "plots": HOME}, {"meanings": '{"Kiste": "shipment_id"}'}
    visit(view="batch", run=api.post("/screen", files=files, data=fields).json()["run"])
    page.get_by_role("link", name="Correct and replace").click()
    previews(page, "1 sample, 1 shipment, 1 claimed plot")
    choose_files(page, "samples", sheet("lab.csv", trees.assign(Kiste="BOX-2")))
    expect(page.locator("#preview")).to_contain_text("BOX-2")
    page.get_by_role("button", name="Replace the batch").click()
    expect(page.locator("#outcome")).to_contain_text("1 not rejected")
    visit(search="BOX")
    lists(page, "BOX-2")


def test_a_decision_on_an_outdated_view_or_in_a_stale_tab_is_refused(page, listening, cube, batch, tmp_path):
    tokens = {name: add_user(tmp_path / "users.csv", User(name, "Acme Timber"))[0] for name in ("Ann", "Bob")}
    with listening(create_app(cube, users=tmp_path / "users.csv")) as url:
        with httpx.Client(base_url=url, params={"token": tokens["Bob"]}, timeout=120) as bob:
            assert bob.post("/screen", files=batch).is_success
            (entry,) = bob.get("/shipments", params={"search": "LOT-2"}).json()["entries"]
            page.goto(f"{url}/?token={tokens['Ann']}#id={entry['id']}")
            shows_shipment(page, "LOT-2")
            bob.post(f"/shipments/{entry['id']}/decisions", json={"decision": "refuse", "note": "Forged papers"})
        page.get_by_label("Note").fill("Papers seen")
        page.get_by_role("button", name="release").click()
        expect(page.locator("#outdated")).to_contain_text(re.compile("not recorded.*refused by Bob.*Forged", re.S))
        expect(page.locator("#standing")).to_contain_text("refused by Bob")
        page.get_by_role("button", name="release").click()
        expect(page.locator("#standing")).to_contain_text("released by Ann")

        with page.expect_popup() as opened:
            page.get_by_role("link", name="Evidence page").click()
        evidence = opened.value
        expect(evidence.locator("#decision")).to_contain_text(re.compile("Released by Ann.*Papers seen", re.S))
        expect(evidence.locator("#result")).to_contain_text("not proof of fraud")
        expect(evidence.locator("#number")).to_contain_text(
            re.compile(r"no\. (\S+)/2, which amends no\. \1/1.*Acme", re.S)
        )
        assert "rejected" not in evidence.inner_text("h1")

        evidence.goto(f"{url}/?token={tokens['Bob']}")
        page.get_by_role("button", name="hold").click()
        expect(page.locator("#findings .error")).to_contain_text("Bob")
        page.close()
        evidence.close()


def test_files_added_to_a_shipment_join_its_timeline_and_supersede_the_older_batch(page, visit, api, study):
    board = study.trees(37.6, 62.1, claim="home", seed=9, shipment_id="BOX-5", supplier="Ostholz")
    first = api.post("/screen", files={"samples": sheet("march.csv", board), "plots": HOME}).json()["run"]
    visit(search="BOX-5", pick="first")
    expect(page.locator(".headline .verdict")).to_have_text("rejected")
    page.get_by_role("button", name="release").click()
    expect(page.locator("#standing")).to_contain_text("released")

    page.get_by_role("link", name="Add files").click()
    choose_files(page, "manifest", ("other.csv", "shipment_id,claim\nBOX-6,Latvia\n"))
    expect(page.locator("#preview")).to_contain_text("These files do not name shipment BOX-5")
    page.get_by_role("button", name="Remove other.csv").click()
    choose_files(page, "manifest", ("april.csv", "shipment_id,claim\nBOX-5,far\n"))
    choose_files(page, "plots", ("far.geojson", json.dumps(plots_at(far=(37.6, 62.1)))))
    page.get_by_role("button", name="Screen").click()
    expect(page.locator(".headline .verdict")).to_have_text("not rejected")
    expect(page.locator("#shipment")).to_contain_text("needs a fresh look")
    changed = re.compile('claim changed from home to far. The verdict before was "rejected"', re.S)
    expect(page.locator("#timeline li")).to_contain_text([changed, "released", "march.csv"])
    evidence = api.get(page.get_by_role("link", name="Evidence page").get_attribute("href").partition("?")[0]).text
    assert "No decision stands." in evidence

    visit(changed="true")
    lists(page, "BOX-5")
    visit(run=first)
    expect(page.locator("#superseded")).to_contain_text("The shipment is now not rejected")
    expect(page.get_by_role("button", name="release")).to_have_count(0)
    page.get_by_role("link", name="Open it in the register").click()
    expect(page.get_by_role("button", name="release")).to_be_visible()


def test_a_plot_file_alone_is_added_to_its_shipment(page, visit, api, study):
    board = study.trees(25, 57, claim="home", seed=9, shipment_id='=BOX "5"', supplier="Ostholz")
    api.post("/screen", files={"samples": sheet("march.csv", board)}).raise_for_status()
    visit(search="BOX", pick="first")
    expect(page.locator(".headline .verdict")).to_have_text("not assessed")
    page.get_by_role("link", name="Add files").click()
    choose_files(page, "plots", HOME)
    page.get_by_role("button", name="Screen").click()
    expect(page.locator(".headline .verdict")).to_have_text("not rejected")
    expect(page.locator("#timeline li")).to_contain_text([HOME[0], "march.csv"])


def test_paperwork_alone_is_checked_and_its_plots_forest_is_shown_with_a_caveat(page, listening, cube, tmp_path):
    transform = rasterio.transform.from_origin(24.99, 57.01, 0.001, 0.001)
    for name, code in (("forest", 1), ("loss", 0)):
        with rasterio.open(tmp_path / f"{name}.tif", "w", "GTiff", 20, 20, 1, "EPSG:4326", transform, "uint8") as tile:
            tile.write(np.full((1, 20, 20), code, np.uint8))
    with listening(create_app(cube, forest=tmp_path / "forest.tif", loss=tmp_path / "loss.tif")) as url:
        page.goto(f"{url}/")
        page.get_by_role("link", name="Screen a first batch").click()
        choose_files(page, "manifest", ("due.csv", "shipment_id,genus,claim,volume\nBOX-7,Betula,home,50000\n"))
        choose_files(page, "plots", HOME)
        previews(page, "1 shipment, 1 claimed plot")
        expect(page.locator("#preview")).to_contain_text("50,000")
        page.get_by_role("button", name="Screen").click()
        page.get_by_role("link", name="Open the queue").click()
        shows_shipment(page, "BOX-7")
        said = re.compile(
            r"Forest in 2020: 4(\.0\d)? ha\. Tree cover lost since 2020: 0 ha.*no verdict on deforest", re.S
        )
        expect(page.locator("#figures")).to_contain_text(said)
        page.goto(page.get_by_role("link", name="Evidence page").evaluate("(link) => link.href"))
        expect(page.locator("#facts")).to_contain_text(said)
        expect(page.locator("#result")).to_contain_text("No sample was tested")

        page.goto(f"{url}/#view=batches")
        page.get_by_role("button", name="Screen the register again").click()
        expect(page.locator("#again")).to_contain_text("1 shipment screened again, and 0 verdicts changed")
        page.close()


def test_a_damaged_batch_is_withdrawn_and_the_register_is_screened_again(page, listening, cube, study, tmp_path):
    with listening(create_app(cube, store=tmp_path)) as url:
        for seed, name in enumerate(("LOST", "KEPT")):
            board = study.trees(25, 57, claim="Latvia", seed=seed, shipment_id=name)
            httpx.post(f"{url}/screen", files={"samples": sheet(f"{name}.csv", board)}, timeout=120).raise_for_status()
        next(tmp_path.glob("*/batches/*/run/LOST/run.json")).write_text("{")
        page.goto(f"{url}/#view=batches")
        page.get_by_role("link", name="LOST").click()
        expect(page.locator("#sheet")).to_contain_text("is damaged")
        page.get_by_label("Reason").fill("Lost in a crash")
        page.get_by_role("button", name="Withdraw this batch").click()
        expect(page.locator("#batches b")).to_have_text(["KEPT"])
        page.get_by_role("button", name="Screen the register again").click()
        expect(page.locator("#again")).to_contain_text("1 shipment screened again, and 0 verdicts changed")
        page.get_by_role("link", name="Register", exact=True).click()
        lists(page, "KEPT")
