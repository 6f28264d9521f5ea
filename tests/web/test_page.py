"""The page, in a browser, as a reviewer uses it."""

import re

import httpx
import pytest
from playwright.sync_api import expect
from starlette.requests import Request
from starlette.responses import Response

from tests.web.browsing import (
    SLOW_KEY_MS,
    TOKEN,
    choose_files,
    downloaded,
    has_loaded,
    lists,
    search,
    shows_layer,
    shows_shipment,
    state_of,
)


def choose_map(page, label):
    page.get_by_label("Map", exact=True).select_option(label=label)


def test_everything_follows_the_url_and_back_restores_it_with_no_internet(page, visit, live, screened):
    visit(run="screened")
    first, second = screened.shipments.iloc[0], screened.shipments.iloc[1]
    expect(page.locator("#sample")).to_contain_text(screened.samples.set_index("sample_id").reason[first.worst_sample])
    expect(page.locator("#simulated")).to_have_text("Simulated data")
    expect(page.locator(".country", has_text="Latvia")).to_be_visible()
    shows_layer(page, f"{first.worst_sample}: posterior")
    assert "token" not in page.url
    page.keyboard.press("ArrowDown")
    shows_shipment(page, second.shipment_id)
    choose_map(page, "Sample: ground not ruled out")
    page.reload()
    shows_layer(page, f"{second.worst_sample}: 95% region")

    page.goto(f"{live}/#run=screened&row=1")
    sample_id = screened.samples.sample_id[0]
    shows_layer(page, f"{sample_id}: posterior")
    assert state_of(page)["sample"] == sample_id
    page.go_back()
    shows_layer(page, f"{second.worst_sample}: 95% region")
    page.goto(f"{live}/#run=screened&sample=gone&row=1")
    expect(page.locator("#findings")).to_have_text(
        "This run has no sample gone. It may have been redone; use the search."
    )
    expect(page.locator(".values, .leaflet-tooltip")).to_have_count(0)

    assert not visit.elsewhere
    with page.expect_request("https://tile.openstreetmap.org/**") as asked:
        page.check("#online")
    assert TOKEN not in str(asked.value.headers)


def test_enter_opens_the_very_id_and_only_a_samples_own_maps_carry_its_marks(page, visit):
    visit(run="lots")
    shows_shipment(page, "LOT-12")
    for text, supplier in (("LOT-1", "Holz AG"), ("Nordholz", "Nordholz AG"), ("Holz AG", "Holz AG")):
        search(page, text)
        page.keyboard.press("Enter")
        expect(page.locator("#shipment dd a")).to_have_text(supplier)
        has_loaded(page)
    best_fit = page.locator(".leaflet-tooltip", has_text="Best fit")
    expect(best_fit).to_be_visible()
    choose_map(page, "Supplier: its samples' origins")
    shows_layer(page, "Holz AG: summed posterior")
    expect(best_fit).to_have_count(0)
    page.go_back()
    expect(best_fit).to_be_visible()
    page.get_by_role("link", name="Layers").click()
    shows_layer(page, "Betula: ground within reach")
    expect(page.locator(".leaflet-tooltip")).to_have_count(0)


@pytest.mark.parametrize("view", [{}, {"run": "lots"}], ids=["register", "queue"])
def test_what_is_open_is_always_in_the_list_after_typing_going_back_and_filtering(page, visit, view):
    visit(**view)
    for text, shipment_id in (("t-7", "LOT-7/a"), ("t-12", "LOT-12")):
        search(page, text, SLOW_KEY_MS)
        expect(page.locator("#shipment")).to_have_count(0)
        page.keyboard.press("Enter")
        shows_shipment(page, shipment_id)
    page.go_back()
    shows_shipment(page, "LOT-7/a")
    lists(page, "LOT-7/a")
    expect(page.locator("#search")).to_have_value("t-7")

    page.get_by_label("Filter by verdict").select_option("rejected")
    expect(page.locator("#hidden")).to_contain_text("The filters hide 1 shipment")
    expect(page.get_by_role("button", name="release")).to_have_count(0)
    page.get_by_role("link", name="Clear the filters").click()
    lists(page, "LOT-7/a")


def test_after_a_decision_down_opens_the_next_shipment_and_the_findings_are_one_tab_away(page, visit):
    visit(decision="none", verdict="rejected")
    second, third = page.locator("#queue .entry b").all_inner_texts()[1:3]
    page.locator("#queue .entry").nth(1).click()
    shows_shipment(page, second)
    page.keyboard.press("Tab")
    assert page.evaluate("findings.contains(document.activeElement)")
    page.get_by_role("button", name="refuse").press("Enter")
    expect(page.locator("#list")).to_contain_text("The open shipment is not in this list")
    page.keyboard.press("ArrowDown")
    shows_shipment(page, third)


def test_a_zoom_is_shared_but_ends_with_its_shipment_and_a_copied_url_names_the_sample(page, visit, live):
    def scale():
        has_loaded(page)
        return page.locator(".leaflet-control-scale-line").inner_text()

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(run="lots", shipment="LOT-12", sample="T3-1")
    shows_layer(page, "T3-1: posterior")
    expect(page.locator("#map-key")).to_contain_text(re.compile("does not rule out.*best fit.*claimed plot", re.S))
    whole = scale()
    page.locator("#figures .entry").click()
    assert (close := scale()) != whole
    page.reload()
    shows_layer(page, "T3-1: posterior")
    assert scale() == close

    page.get_by_role("button", name="Copy XYZ").click()
    expect(page.locator("#layer")).to_contain_text("maps, and nothing else")
    # Had the run been redone, the row would be another sample's.
    copied = page.evaluate("navigator.clipboard.readText()").replace("row=2", "row=4")
    legend = httpx.get(re.sub(r"tiles/.*\.png", "legend.json", copied), timeout=60).json()
    assert legend["title"] == "T3-1: posterior"

    page.keyboard.press("ArrowDown")
    expect(page.locator("#shipment h2")).not_to_have_text("Shipment LOT-12")
    assert scale() == whole


def test_a_result_table_is_searched_and_sorted(page, visit):
    visit(view="batch", run="lots", table="samples")
    search(page, "NORD holz")
    ids = page.locator("#table td:first-child")
    expect(ids).to_have_text(["T3-0", "T3-1"])
    page.get_by_role("link", name="sample_id").click()
    page.get_by_role("link", name="sample_id ↑").click()
    expect(ids).to_have_text(["T3-1", "T3-0"])


def test_a_label_leaves_the_map_in_the_same_drawing_as_its_sample(page, visit):
    visit(run="lots", shipment="LOT-1")
    expect(page.locator(".leaflet-tooltip", has_text="Best fit")).to_be_visible()
    labels_left = page.evaluate("""async () => {
        (await import("./static/state.js")).go("#view=layers");
        await null;
        return document.querySelectorAll(".leaflet-tooltip").length;
    }""")
    assert labels_left == 0


def test_a_shipment_that_passed_leads_with_that_even_if_a_sample_failed(page, visit, screened):
    queue = screened.shipments.query("verdict == 'not_rejected' and rejected_samples > 0")
    visit(run="screened", search=queue.shipment_id.iloc[0])
    page.locator("#queue .entry").first.click()
    expect(page.locator(".headline .verdict")).to_have_text("not rejected")
    expect(page.locator(".headline .quiet")).to_have_text(page.locator("#queue .quiet").last.inner_text())
    expect(page.locator("#shipment")).to_contain_text("can happen by chance")
    expect(page.locator("#sample")).to_contain_text("On its own: rejected")


def test_a_shipment_shows_its_action_and_the_fault_of_a_sample_that_is_not_open(page, visit, live, study):
    trees = study.trees([33, 25], [65, 57], claim="Latvia", shipment_id="LOT-9", seed=3)
    trees.loc[1, "claim"] = "lost"
    answer = httpx.post(f"{live}/screen?token={TOKEN}", json={"samples": trees.to_dict("records")}, timeout=120).json()
    visit(run=answer["run"], sample="T3-0")
    expect(page.locator("#queue .action")).to_contain_text("request a corrected file")
    expect(page.locator("#shipment")).to_contain_text("The claim lost")


def test_a_decision_is_recorded_and_its_note_stays_with_its_shipment(page, visit):
    visit(run="lots", shipment="LOT-7/a")
    page.get_by_label("Note").fill("Asked for <b>papers</b>")
    page.locator("#queue .entry", has_text="LOT-12").click()
    shows_shipment(page, "LOT-12")
    expect(page.get_by_label("Note")).to_have_value("")
    page.go_back()
    shows_shipment(page, "LOT-7/a")
    page.get_by_role("button", name="hold").click()
    expect(page.locator("#standing")).to_contain_text("held by operator")
    expect(page.locator("#timeline li").first).to_contain_text("Asked for <b>papers</b>")
    page.locator("#shipment").get_by_role("link", name="Holz AG").click()
    expect(page.locator("#history .entry")).to_contain_text(["LOT-7/a held", "LOT-1"])
    shows_layer(page, "Holz AG: joint origin")
    page.get_by_role("link", name="Register").click()
    page.get_by_label("Filter by decision").select_option("hold")
    lists(page, "LOT-7/a")
    _, table = downloaded(page, "shipments.csv")
    assert [line.split(",")[0].strip('"') for line in table.splitlines()] == ["shipment_id", "LOT-7/a"]
    assert "Asked for" in downloaded(page, "decisions.csv")[1]


def test_the_keys_walk_past_a_page_and_a_plot_leads_to_its_shipments(page, visit, live, screened):
    ids = screened.shipments.shipment_id
    visit(run="screened", shipment=ids[99])
    shows_shipment(page, ids[99])
    page.keyboard.press("ArrowDown")
    shows_shipment(page, ids[100])
    page.keyboard.press("ArrowUp")
    shows_shipment(page, ids[99])

    page.goto(f"{live}/#run=lots&shipment=LOT-1")
    shows_shipment(page, "LOT-1")
    box = page.locator(".leaflet-tooltip", has_text="Claimed: home").bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] + 12)
    page.locator(".leaflet-popup").get_by_role("link", name="LOT-12").click()
    shows_shipment(page, "LOT-12")


@pytest.mark.parametrize("size", [(375, 667), (768, 1024)])
def test_on_a_small_screen_a_tapped_shipment_and_the_screen_button_are_in_sight(page, visit, batch, size):
    page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
    visit(supplier="Holz AG")
    page.locator("#queue .entry", has_text="LOT-7/a").click()
    shows_shipment(page, "LOT-7/a")
    expect(page.locator(".headline")).to_be_in_viewport(ratio=1)
    page.get_by_role("link", name="New batch").click()
    choose_files(page, "samples", batch[0][1])
    expect(page.locator("#read")).to_contain_text("2 samples")
    if size[0] < 700:
        page.get_by_role("button", name="Check what was read").click()
    expect(page.locator("#read")).to_be_in_viewport()
    page.get_by_role("button", name="Screen").click(trial=True)
    assert page.evaluate("[document.body, sheet].every((box) => box.scrollWidth <= innerWidth)")


def test_a_cube_layer_gives_values_and_a_url_for_qgis(page, visit, live):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(run="served-locations")
    expect(page.locator("#findings")).to_contain_text("Likeliest country")
    page.get_by_role("link", name="Layers").click()
    page.get_by_role("link", name="expected Sr").click()
    shows_layer(page, "Betula: expected Sr")
    with page.expect_response("**/point/*") as answer:
        page.locator("#map").click()
    assert answer.value.json()["coordinates"] == pytest.approx([27.3, 59], abs=1)
    expect(page.locator(".leaflet-popup b")).to_have_text(f"{answer.value.json()['values'][0]:.3g} mg/kg")
    page.get_by_role("button", name="Copy XYZ").click()
    expect(page.locator("#layer")).to_contain_text("maps, and nothing else")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied.startswith(f"{live}/layers/Betula-Sr-expected/")
    assert TOKEN not in copied
    assert httpx.get(copied.format(z=3, x=4, y=2), timeout=60).headers["content-type"] == "image/png"
    page.get_by_label("Genus", exact=True).select_option("Quercus")
    shows_layer(page, "Quercus: expected Sr")


def test_users_text_stays_text_and_doubtful_maps_say_so(page, visit, odd_ids):
    visit(run="odd run é", row=3)
    shows_shipment(page, odd_ids[2])
    expect(page.locator(".leaflet-tooltip", has_text="Claimed")).to_have_text("Claimed: <b>plot</b>")
    expect(page.locator("img[src=x]")).to_have_count(0)
    page.locator("#queue .entry", has_text="alien").click()
    expect(page.locator("#sample .notice").first).to_contain_text("off the mapped ground")
    shows_layer(page, "off the mapped ground")
    page.locator("#queue .entry", has_text="teak").click()
    expect(page.locator("#findings")).to_contain_text("This sample has no map")
    expect(page.locator("#legend")).to_be_hidden()


def test_the_page_says_when_the_server_is_down_and_goes_on_when_it_is_back(page, visit):
    visit(run="lots")
    shows_layer(page, "posterior")
    page.context.set_offline(True)
    page.locator("#queue .entry", has_text="LOT-7/a").click()
    expect(page.locator("#outage")).to_be_visible()
    expect(page.locator("#shipment")).to_have_count(0)
    page.context.set_offline(False)
    shows_shipment(page, "LOT-7/a")
    expect(page.locator("#outage")).to_have_count(0)


def test_an_answer_that_is_cut_off_is_asked_for_again(page, visit):
    page.route("**/lots/queue", lambda route: route.fulfill(body='{"total": 3, "entr'), times=1)
    visit(run="lots")
    shows_shipment(page, "LOT-12")


def test_behind_a_proxy_a_visitor_signs_in_and_arrives_where_the_link_led(page, listening, live):
    async def proxy(scope, receive, send):
        """Serves the server below /timber, and keeps its own host name from it, as nginx does by default."""
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        headers = {name: value for name, value in request.headers.items() if name != "host"}
        url = f"{live}{scope['raw_path'].decode().removeprefix('/timber')}?{request.url.query}"
        answer = await upstream.request(request.method, url, headers=headers, content=await request.body())
        upstream.cookies.clear()
        await Response(answer.content, answer.status_code, answer.headers)(scope, receive, send)

    # A kept connection could be reused just as the server closes it.
    upstream = httpx.AsyncClient(timeout=60, limits=httpx.Limits(max_keepalive_connections=0))
    with listening(proxy) as url:
        page.goto(f"{url}/timber/#run=lots&shipment=LOT-7%2Fa")
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("not known here")
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        shows_shipment(page, "LOT-7/a")
        shows_layer(page, "T3-3: posterior")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()


def test_the_apis_page_needs_no_internet(page, visit):
    visit("/docs")
    expect(page.locator(".opblock-tag", has_text="Jobs")).to_be_visible()
    assert not visit.elsewhere
