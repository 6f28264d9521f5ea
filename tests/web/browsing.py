"""What the browser tests share. They wait for what the page shows, and never for a length of time."""

import json
from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect

expect.set_options(timeout=30_000)
TOKEN = "s3cret"
# Longer than the pause after which the page searches, so that every key starts a search of its own.
SLOW_KEY_MS = 230
QUICK_KEY_MS = 60


def state_of(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).fragment))


def has_loaded(page):
    """Wait for all that the page has asked for, and for the map to follow its box. Until then, things still move."""
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    page.evaluate("new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))")


def shows_layer(page, title):
    expect(page.locator(f"#legend[alt*={json.dumps(title, ensure_ascii=False)}]")).to_be_visible()
    expect(page.locator(".values .leaflet-tile-loaded").first).to_be_attached()
    has_loaded(page)


def shows_shipment(page, shipment_id):
    expect(page.locator("#shipment h2")).to_have_text(f"Shipment {shipment_id}")
    has_loaded(page)


def lists(page, *names):
    expect(page.locator("#queue .entry b")).to_have_text(list(names))


def search(page, text, delay=QUICK_KEY_MS):
    """Type over what the search box holds."""
    page.locator("#search").select_text()
    page.keyboard.type(text, delay=delay)


def choose_files(page, field, *files):
    """Each file is a name and its text."""
    chosen = [{"name": name, "mimeType": "text/plain", "buffer": text.encode()} for name, text in files]
    page.set_input_files(f"[name={field}]", chosen)


def downloaded(page, link):
    """The name and the text of the file that a link gives."""
    with page.expect_download() as download:
        page.get_by_role("link", name=link, exact=True).click()
    return download.value.suggested_filename, download.value.path().read_text(encoding="utf-8-sig")
