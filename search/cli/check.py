"""`segfront check`: what a run would read, and every problem with it."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from search.cli.data_options import data_options
from search.cli.output import format_option, print_record
from search.terminal import printable

if TYPE_CHECKING:
    from trainables.data.profile import DataProfile

RESOLUTIONS = (64, 128, 256, 512, 1024)


@click.command("check")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@click.option("--data", type=click.Path(path_type=Path), hidden=True)  # As `run` spells it.
@data_options
@click.option("--seed", type=int, help="The seed of the split.  [default: 0]")
@click.option(
    "--resolution",
    "resolutions",
    type=click.IntRange(8, 4096),
    multiple=True,
    default=RESOLUTIONS,
    help="Where to measure what is left of thin parts; repeatable.  [default: 64 to 1024]",
)
@click.option(
    "--eval-size",
    metavar="N|native",
    help="The longer side of the grid on which thin parts are measured.  [default: native]",
)
@click.option("--space", metavar="PRESET|FILE", help="The space of the run.  [default: auto]")
@click.option("--time", metavar="90m", help="The run's time, to which auto fits its trials.")
@click.option("--max-gflops", metavar="X", help="The run's limit, which auto keeps within.")
@click.option(
    "--sheet",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where the contact sheet goes (.jpg or .png).  [default: in the cache folder]",
)
@format_option
def command(
    folder: Path | None,
    resolutions: tuple[int, ...],
    sheet: Path | None,
    output_format: str,
    **given: Any,
) -> None:
    """Check a data set: pairs, masks, split, the space that suits it, and problems.

    DIR is its folder, a CSV manifest, a COCO file or a data.yaml. Exits with 2 if a run would
    refuse it.
    """
    from search.config.auto_space import space_text, with_auto_space
    from search.config.request import read_request
    from search.config.space_checks import check_scales, check_space, erasure_warning, usable_sizes
    from spaces.errors import UserError
    from trainables.data.cache.store import digest_of
    from trainables.data.contact_sheet import write_sheet
    from trainables.data.dataset import check_dataset, intensity_of
    from trainables.data.pairs import SPLITS, Problem
    from trainables.data.profile import DataProfile, foreground_share
    from trainables.files import cache_folder
    from trainables.training.task import thin_width_of

    given["data"] = folder or given["data"]
    request = read_request(given)
    if request.space:
        check_space(request.space, 1)
    samples, reading, diagnostics = check_dataset(request.data)
    counts = Counter(sample.pair.split for sample in samples)
    record: dict[str, Any] = {
        "pairs": len(samples),
        "splits": {name: counts[name] for name in SPLITS},
        **dict.fromkeys(["foreground_share", "thin_width", "thin_share", "stroke_width"]),
        "thin_survival": {},
        "contact_sheet": None,
    }
    if reading is not None:
        name = digest_of([str(sample.pair.image) for sample in samples])[:8]
        sheet = sheet or cache_folder() / "sheets" / f"{name}.jpg"
        if sheet.resolve() in {path for s in samples for path in (s.pair.image, s.pair.mask)}:
            raise UserError(f"--sheet {sheet} is a file of the data set. Choose another name.")
        write_sheet(samples, reading, intensity_of(samples, request.data), sheet)
        profile = DataProfile(samples, reading, request.eval_size)
        thin, notes = thin_width_of(profile, request.settings)
        diagnostics.notes += notes
        if request.space:
            check_scales(request.space, profile)
            if warning := erasure_warning(request.space, profile, thin):
                diagnostics.problems.append(Problem(warning))
        elif not any(problem.fatal for problem in diagnostics.problems):
            request = with_auto_space(request, profile)
        sizes = usable_sizes(request.space) if request.space else []
        record |= _thinness(profile, thin[0], list(dict.fromkeys([*resolutions, *sizes])))
        record["foreground_share"] = foreground_share(samples, reading)
        record["contact_sheet"] = str(sheet)
    errors = [problem for problem in diagnostics.problems if problem.fatal]
    warnings = [problem for problem in diagnostics.problems if not problem.fatal]
    problems = [
        f"{'error' if problem.fatal else 'warning'}: {problem.text(most=None)}"
        for problem in errors + warnings
    ]
    if request.space and request.reasons and output_format == "json":
        record |= {"space": request.space.as_written(), "space_reasons": request.reasons}
    elif request.reasons:
        diagnostics.notes += ["", space_text(request).rstrip()]
    _print(record, diagnostics.notes, problems, output_format)
    if errors:
        count = f", for {len(errors)} reasons" if len(errors) > 1 else ""
        raise UserError(f"A run would refuse this data{count}. {errors[0].text(most=1)}")


def _thinness(profile: "DataProfile", width: int, sizes: list[float]) -> dict[str, Any]:
    survival = profile.thin_survival(sizes, width)
    names = (size if isinstance(size, int) else f"scale_{size:.3g}" for size in survival)
    return {
        "thin_width": width,
        "thin_share": profile.thin_share(width) if profile.foreground_share else None,
        "stroke_width": profile.stroke_width,
        "thin_survival": dict(zip(names, survival.values(), strict=True)),
    }


def _print(
    record: dict[str, Any], notes: list[str], problems: list[str], output_format: str
) -> None:
    if output_format == "json":
        print_record(record | {"notes": notes, "problems": problems}, output_format)
        return
    flat: dict[str, Any] = {}
    for key, value in record.items():
        nested = isinstance(value, dict)
        flat |= {f"{key}.{part}": item for part, item in value.items()} if nested else {key: value}
    if output_format == "csv":
        print_record(flat | {"notes": "\n".join(notes), "problems": "\n".join(problems)}, "csv")
        return
    print_record(flat, output_format)
    for line in "\n".join(["", *notes, "", *(problems or ["No problems."])]).split("\n"):
        click.echo(printable(line))
