"""Reading a report: as text, and in headless Chromium."""

import html
import re
from contextlib import contextmanager

SCRIPT = "<script>"
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
DESKTOP, PHONE = {"width": 1300, "height": 900}, {"width": 375, "height": 750}


def text_of(folder, section):
    page = (folder / "report.html").read_text("utf-8")
    body = re.search(rf'<section id="{section}">(.*?)</section>', page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def settled(page):
    """Waits until every chart has been drawn."""
    page.wait_for_selector("body:not([aria-busy=true])")


@contextmanager
def opened(browser, folder, viewport=DESKTOP, scheme="light"):
    """Fails at the end if the page logged, alerted or fetched anything."""
    page = browser.new_page(viewport=viewport, color_scheme=scheme, has_touch=viewport == PHONE)
    events = []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.on("request", lambda request: request.is_navigation_request() or events.append(request))
    page.goto((folder / "report.html").as_uri())
    settled(page)
    yield page
    page.close()
    assert [event for event in events if not getattr(event, "url", "").startswith("data:")] == []
