"""The commands."""

import gc
import json
import signal
import sys
import warnings
from pathlib import Path
from typing import Any

import click

import rainforest
from rainforest.cli.flags import Command, data_or_share, declared, keywords, parse_grid
from rainforest.errors import ExportWarning, RainforestError, counted, printable, reason
from rainforest.options import (
    DECLARATIONS,
    DEFAULT_FOLDS,
    EXPORT_FORMATS,
    METRICS,
    ONLY_TO_TRAIN,
    READING_OPTIONS,
    ROWS_PER_SHARD,
    WORK_OPTIONS,
    Options,
)
from rainforest.runtime.output import check_file, new_file

data_argument = click.argument("data", nargs=-1, required=True)
model_argument = click.argument("model")
target_option = click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
proba_option = click.option("--proba", is_flag=True, help="Add each class's probability.")
keep_option = click.option(
    "--keep", multiple=True, metavar="COLUMN", help="Copy this column to the output. Repeat the flag for more."
)
threshold_option = click.option(
    "--threshold", type=float, metavar="P", help="Answer the positive class wherever its probability is at least this."
)


def holding_out(command: Command) -> Command:
    flags = [
        click.option("--folds", type=int, help=f"How many, at random. Default: {DEFAULT_FOLDS}."),
        click.option("--fold-column", metavar="COLUMN", help="Hold out the rows with each of its values in turn."),
        click.option(
            "--validation", type=data_or_share, metavar="DATA|SHARE", help="Evaluate on this in place of folds."
        ),
    ]
    for flag in [*flags, json_option, declared([name for name in DECLARATIONS if name not in ONLY_TO_TRAIN])][::-1]:
        command = flag(command)
    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="rainforest", prog_name="rainforest")
def cli() -> None:
    """Exact decision trees from data on disk. DATA is one or more Parquet or CSV files, folders or globs."""


@cli.command()
@data_argument
@target_option
@click.option("--out", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--stats", metavar="FILE", help="Write figures on the run to this file, as JSON.")
@declared(DECLARATIONS)
def train(data: tuple[str, ...], target: str, out: str, stats: str | None, **flags: Any) -> None:
    """Train a tree, a forest or a boosted model, and save it."""
    from rainforest.data.opening import Listing
    from rainforest.data.overwriting import check_output
    from rainforest.learners.training import trained
    from rainforest.model.file import check_model_path

    options, listing = Options.from_keywords(keywords(flags)), Listing(data)
    inputs = listing.paths + (Listing(options.validation).paths if isinstance(options.validation, str) else [])
    check_model_path(out, inputs)
    if stats is not None:
        check_output(stats, [*inputs, out])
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
@proba_option
@threshold_option
@click.option("--explain", is_flag=True, help="Add a base value, and each column's SHAP value.")
@keep_option
@declared(READING_OPTIONS)
def predict(model: str, data: tuple[str, ...], out: str, **flags: Any) -> None:
    """Score every row, in order."""
    if out != "-":
        check_file(out, [model])
    rainforest.load(model).predict_to(data, out, **keywords(flags))


@cli.command()
@model_argument
@data_argument
@json_option
@threshold_option
@click.option("--report", metavar="FILE", help="Also write an HTML page, with the tree and charts.")
@declared(READING_OPTIONS)
def evaluate(model: str, data: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Compare a model's predictions with the target."""
    if flags["report"] is not None:
        check_file(flags["report"], [model])
    _print(rainforest.load(model).evaluate(data, **keywords(flags)), as_json)


@cli.command()
@data_argument
@target_option
@holding_out
def cv(data: tuple[str, ...], target: str, as_json: bool, **flags: Any) -> None:
    """Cross-validate: see how a model does on rows that it has not seen."""
    _print(rainforest.cross_validate(data, target, **keywords(flags)), as_json)


@cli.command()
@data_argument
@target_option
@click.option(
    "--grid",
    required=True,
    multiple=True,
    metavar="OPTION=VALUES",
    help="Such as max_depth=4,8,12. Repeat the flag for more.",
)
@click.option("--metric", metavar=f"[{'|'.join(METRICS)}]", help="What is best. Default: log_loss, rmse or ndcg.")
@click.option("--out", metavar="MODEL", help="Train on all the data with the best options, and save that.")
@holding_out
def tune(
    data: tuple[str, ...], target: str, grid: tuple[str, ...], out: str | None, as_json: bool, **flags: Any
) -> None:
    """Cross-validate each combination of some options, and find the best."""
    from rainforest.data.opening import Listing
    from rainforest.model.file import check_model_path

    if out is not None:
        check_model_path(out, Listing(data).paths)
    result = rainforest.tune(data, target, parse_grid(grid), refit=out is not None, **keywords(flags))
    _print(result, as_json)
    if out is not None and result.model is not None:
        result.model.save(out)
        if not flags["quiet"]:
            click.echo(f"{result.model}.\nSaved {printable(out)}.", err=True)


def _print(result: Any, as_json: bool) -> None:
    click.echo(json.dumps(result.to_dict()) if as_json else result)


@cli.command()
@model_argument
@click.option("--max-depth", type=int, help="The deepest level to print. Default: as many as fit a few screens.")
@click.option("--tree", type=int, default=0, help="Of a model of many, counting from 0. Default: the first.")
def describe(model: str, max_depth: int | None, tree: int) -> None:
    """Print a model's rules."""
    click.echo(rainforest.load(model).describe(max_depth, tree))


@cli.command()
@model_argument
@click.option("--format", "kind", metavar=f"[{'|'.join(EXPORT_FORMATS)}]", help="Default: the ending of --out.")
@click.option("--out", required=True, metavar="FILE", help="The file to write, or - for standard output.")
@click.option("--table", metavar="NAME", help="For sql: the table to select from. Default: data.")
@proba_option
@keep_option
@threshold_option
@click.option("--tree", type=int, help="For dot: only this tree, counting from 0.")
@click.option("--max-depth", type=int, help="For dot: the deepest level to draw.")
def export(model: str, kind: Any, out: str, **flags: Any) -> None:
    """Write a model as SQL, ONNX, DOT or JSON."""
    from rainforest.data.overwriting import check_output

    kind = kind or Path(out).suffix[1:].lower()
    if out != "-":
        check_output(out, [model])
    with warnings.catch_warnings(record=True, action="always", category=ExportWarning) as notes:
        exported: str | bytes = rainforest.load(model).export(kind, **flags | {"keep": flags["keep"] or None})
    contents = exported.encode() if isinstance(exported, str) else exported
    if out == "-":
        click.echo(contents, nl=False)
    else:
        with new_file(out) as file:
            file.write_bytes(contents)
    for note in notes:
        click.echo(f"Note: {note.message}", err=True)


@cli.command()
@data_argument
@click.option("--out", required=True, metavar="FOLDER", help="A new or empty folder.")
@click.option("--rows-per-shard", type=int, help=f"Default: {ROWS_PER_SHARD}.")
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
