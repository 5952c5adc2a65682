"""Reading a report: as text, and in headless Chromium."""

import html
import re
from collections import defaultdict
from contextlib import contextmanager

from benchmarks.report_page import SETTLED

SCRIPT = "<script>"
DESKTOP, PHONE = {"width": 1300, "height": 900}, {"width": 375, "height": 750}


def text_of(folder, section):
    page = (folder / "report.html").read_text("utf-8")
    body = re.search(rf'<section id="{section}">(.*?)</section>', page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def settled(page):
    page.evaluate(SETTLED)


def chart(page, name):
    """A chart is drawn once it is near the screen."""
    found = page.locator(f"#{name}")
    found.evaluate("own => own.scrollIntoView({block: 'center'})")
    settled(page)
    return found


class Browser:
    """Tabs are used again, since a new one costs more than the page in it."""

    def __init__(self, chromium):
        self._chromium, self._idle = chromium, defaultdict(list)

    @contextmanager
    def opened(self, folder, viewport=DESKTOP, scheme="light"):
        """Fails at the end if the page logged, alerted or fetched anything."""
        idle = self._idle[viewport["width"]]
        page, events = idle.pop() if idle else self._new_tab(viewport)
        page.emulate_media(color_scheme=scheme)
        page.goto((folder / "report.html").as_uri(), timeout=0)
        settled(page)
        yield page
        assert events == []
        idle.append((page, events))

    def _new_tab(self, viewport):
        page, events = self._chromium.new_page(viewport=viewport, has_touch=viewport == PHONE), []

        def requested(request):
            if not (request.is_navigation_request() or request.url.startswith("data:")):
                events.append(request)

        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", requested)
        return page, events
