"""How soon the report is usable in headless Chromium, and how fast it answers.

python -m benchmarks.report_page [RUN]

Without RUN, it makes up a run of 2,000 trials. Every row and column of the table is shown. A step
ends when its last chart is drawn. `cpu_seconds` is that of all the browser's processes together,
which is the wait on one idle core. Each figure is the least of three visits.
"""

import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click
import psutil
from playwright.sync_api import Page, sync_playwright

from benchmarks.synthetic_run import add_pictures, write_run
from search.cli.output import format_option, print_rows, say
from search.results.folder import load_run

TRIALS, PAIRS, VISITS = 2000, 500, 3
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Resolves once no chart waits to be drawn and the next frame has been painted.
SETTLED = """() => new Promise(function check(done) {
  const isBusy = document.body.ariaBusy === "true";
  requestAnimationFrame(() => setTimeout(() => (isBusy ? check(done) : done())));
})"""


def steps(page: Page, path: Path) -> Iterator[str]:
    """Takes each step, and then yields its name."""

    def act(selector: str, action: str) -> None:
        page.evaluate(
            f"""selector => {{
              const own = document.querySelector(selector);
              own.scrollIntoView({{block: "center"}});
              {action};
            }}""",
            selector,
        )

    def enter(selector: str, value: str, event: str) -> None:
        act(selector, f"own.value = {value}; own.dispatchEvent(new Event('{event}'))")

    page.goto(path.absolute().as_uri(), timeout=0)
    yield "open"
    enter("#budget [name=gflops]", "0.5", "input")
    yield "give a budget"
    enter("#front-metric", "own.options[1].value", "change")
    yield "chart another metric"
    enter("#compare-other", "own.options[0].value", "change")
    yield "compare with another model"
    act("#compare-all", "own.click()")
    yield "compare on all scores"
    act("#zoom-pixels", "own.click()")
    yield "zoom to the photo's pixels"
    enter("#story-trial", "own.options[1].value", "change")
    yield "show another trial's curves"
    act("#trial-scope [value=all]", "own.click()")
    yield "show every row"
    act("#trial-extra", "own.click()")
    yield "show every column"
    act("#trial-table th:nth-child(8) button", "own.click()")
    yield "sort"
    act("#trial-box", "own.scrollTop = own.scrollHeight / 2")
    yield "scroll the table"
    enter("#trial-filter", "'completed'", "input")
    yield "filter"
    act("#trial-table td:nth-child(2)", "own.click()")
    yield "choose a row"


def clocks() -> tuple[float, dict[int, float]]:
    browser = [own for own in psutil.Process().children(recursive=True) if "chrom" in own.name()]
    return time.perf_counter(), {own.pid: sum(own.cpu_times()[:2]) for own in browser}


def at_rest(page: Page) -> tuple[float, dict[int, float]]:
    """The clocks once the browser is idle. Its own start, for one, is no cost of the page."""
    while True:
        before = sum(clocks()[1].values())
        page.wait_for_timeout(500)
        if sum((now := clocks())[1].values()) - before < 0.025:
            return now


def measure(path: Path) -> list[dict]:
    walls, cpus = defaultdict(list), defaultdict(list)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        for _ in range(VISITS):
            page = browser.new_page(viewport={"width": 1300, "height": 900})
            started, before = at_rest(page)
            for step in steps(page, path):
                page.evaluate(SETTLED)
                ended, after = clocks()
                walls[step].append(ended - started)
                cpus[step].append(sum(used - before.get(pid, 0) for pid, used in after.items()))
                started, before = at_rest(page)
            page.close()
    return [
        {"step": key, "seconds": min(walls[key]), "cpu_seconds": min(cpus[key])} for key in cpus
    ]


@click.command(help=__doc__)
@click.argument("run", required=False, type=click.Path(exists=True, path_type=Path))
@format_option
def main(run: Path | None, output_format: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if run is None:
            from search.report.page import write_report

            run = write_run(Path(scratch, "run"), TRIALS, PAIRS)
            add_pictures(run, size=128)
            write_report(load_run(run))
        say(f"The page has {(run / 'report.html').stat().st_size / 1e6:.1f} MB.")
        print_rows(measure(run / "report.html"), output_format)


if __name__ == "__main__":
    main()
