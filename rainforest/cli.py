"""The command line: parse, call, print. Results go to standard output, and all else to standard error."""

import gc
import json
import signal
import sys
from collections.abc import Callable, Iterable
from typing import Any

import click

import rainforest
from rainforest.errors import RainforestError, counted, printable, reason
from rainforest.options import DECLARATIONS, READING_OPTIONS, WORK_OPTIONS, Options
from rainforest.runtime.output import check_file, new_file

Command = Callable[..., None]

METAVARS = {"columns": "COLUMN", "texts": "TEXT", "scheduler": "ADDRESS", "delimiter": "CHARACTER"}


def count_or_share(text: str) -> float:
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def declared(names: Iterable[str]) -> Callable[[Command], Command]:
    """Flags for these declared options. One that is not given is None, which stands for its default."""

    def decorate(command: Command) -> Command:
        for name in reversed(list(names)):
            command = flag_for(name)(command)
        return command

    return decorate


def flag_for(name: str) -> Callable[[Command], Command]:
    declaration, default, flag = DECLARATIONS[name], getattr(Options, name), "--" + name.replace("_", "-")
    if name == "progress":
        return click.option("--quiet", "-q", is_flag=True, help="Report no progress.")
    if declaration.kind == "flag":
        return click.option(f"{flag}/--no-{flag[2:]}", default=None, help=declaration.help)
    repeats = declaration.kind in ("columns", "texts")
    metavar = METAVARS.get(declaration.kind, declaration.kind.upper())
    return click.option(
        flag,
        type={"integer": int, "number": float, "rows": count_or_share}.get(declaration.kind, str),
        metavar=f"[{'|'.join(declaration.choices)}]" if declaration.choices else metavar,
        multiple=repeats,
        help=declaration.help
        + " Repeat the flag for more." * repeats
        + f" Default: {default}." * (default is not None),
    )


def keywords(flags: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in flags.items() if value not in (None, ()) and name != "quiet"}
    return given | {"progress": not flags["quiet"]}


data_argument = click.argument("data", nargs=-1, required=True)
model_argument = click.argument("model")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="rainforest", prog_name="rainforest")
def cli() -> None:
    """Exact decision trees from data on disk. DATA is one or more Parquet or CSV files, folders or globs."""


@cli.command()
@data_argument
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option("--out", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--stats", metavar="FILE", help="Write figures on the run to this file, as JSON.")
@declared(DECLARATIONS)
def train(data: tuple[str, ...], target: str, out: str, stats: str | None, **flags: Any) -> None:
    """Train a tree and save it."""
    from rainforest.data.sources.opening import Listing
    from rainforest.data.writing import check_output
    from rainforest.learners.tree import trained
    from rainforest.model.file import check_model_path

    options, listing = Options.from_keywords(keywords(flags)), Listing(data)
    check_model_path(out, listing.paths)
    if stats is not None:
        check_output(stats, [*listing.paths, out], lambda _: False)
    with trained(listing, target, options) as model:
        model.save(out)
    if stats is not None:
        with new_file(stats) as file:
            file.write_text(json.dumps(model.stats, indent=2) + "\n")
    if options.progress:
        click.echo(f"{model}.", err=True)
        click.echo(f"Saved {printable(out)} after {model.stats['seconds']['total']:.1f} s.", err=True)


@cli.command()
@model_argument
@data_argument
@click.option("--out", required=True, metavar="FILE", help="A .parquet or .csv file, or - for CSV on standard output.")
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@click.option(
    "--keep", multiple=True, metavar="COLUMN", help="Copy this column to the output. Repeat the flag for more."
)
@declared(READING_OPTIONS)
def predict(model: str, data: tuple[str, ...], out: str, proba: bool, keep: tuple[str, ...], **flags: Any) -> None:
    """Score every row, in order."""
    if out != "-":
        check_file(out, [model])
    rainforest.load(model).predict_to(data, out, keep, proba, **keywords(flags))


@cli.command()
@model_argument
@data_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@declared(READING_OPTIONS)
def evaluate(model: str, data: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Compare a model's predictions with the target."""
    result = rainforest.load(model).evaluate(data, **keywords(flags))
    click.echo(json.dumps(result.to_dict()) if as_json else result)


@cli.command()
@model_argument
@click.option("--max-depth", type=int, help="The deepest level to print. Default: as many as fit a few screens.")
def describe(model: str, max_depth: int | None) -> None:
    """Print a model's rules."""
    click.echo(rainforest.load(model).describe(max_depth))


@cli.command()
@data_argument
@click.option("--out", required=True, metavar="FOLDER", help="A new or empty folder.")
@click.option("--rows-per-shard", type=int, help="Default: 1000000.")
@declared(READING_OPTIONS)
def shard(data: tuple[str, ...], **flags: Any) -> None:
    """Copy data, in order, to Parquet shards of one schema."""
    _report(rainforest.shard(data, **keywords(flags)), flags)


@cli.command()
@click.option("--out", required=True, metavar="FOLDER", help="A new or empty folder.")
@click.option("--rows", required=True, type=int, help="How many.")
@click.option("--function", type=int, help="The labelling function, 1 to 10. Default: 7.")
@click.option("--perturbation", type=float, help="The noise on numbers, as a share of their range. Default: 0.05.")
@click.option("--random-state", type=int, help="The seed. Default: 0.")
@declared(WORK_OPTIONS)
def generate(**flags: Any) -> None:
    """Write the Quest benchmark's synthetic data."""
    _report(rainforest.generate(**keywords(flags)), flags)


def _report(shards: list[Any], flags: dict[str, Any]) -> None:
    if not flags["quiet"]:
        click.echo(f"Wrote {counted(len(shards), 'shard')} to {printable(flags['out'])}.", err=True)


def main() -> None:
    for stop in signal.Signals:  # leave by an exception, so that temporary files are removed
        if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, lambda number, _: sys.exit(128 + number))
    # Searching the libraries' modules for garbage, as they load and again at exit, takes a fifth of a small job.
    gc.set_threshold(200_000)
    try:
        cli(prog_name="rainforest")
    except RainforestError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {reason(error)}.")
    finally:
        gc.freeze()
