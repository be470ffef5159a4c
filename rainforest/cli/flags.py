"""Flags, made from the declarations of options."""

import json
import os
import re
from collections.abc import Callable, Iterable
from typing import Any

import click

from rainforest.errors import OptionError
from rainforest.options import DECLARATIONS, Options

type Command = Callable[..., None]

METAVARS = {
    "columns": "COLUMN",
    "texts": "TEXT",
    "scheduler": "ADDRESS",
    "delimiter": "CHARACTER",
    "label": "CLASS",
    "holdout": "DATA|SHARE",
}


def count_or_share(text: str) -> float:
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def portion(text: str) -> Any:
    return text if text[:1].isalpha() else count_or_share(text)


def data_or_share(text: str) -> Any:
    return float(text) if re.fullmatch(r"\d*\.?\d+([eE]-?\d+)?", text) and not os.path.exists(text) else text


def truth(text: str) -> Any:
    return {"true": True, "false": False}.get(text.lower(), text)


def class_weights(text: str) -> Any:
    if text.startswith("{"):
        return json.loads(text)
    pairs = (pair.rpartition("=") for pair in text.split(","))
    return {label.strip(): float(weight) for label, _, weight in pairs} if "=" in text else text


PARSERS: dict[str, Callable[[str], Any]] = {
    "integer": int,
    "number": float,
    "share": float,
    "holdout": data_or_share,
    "rows": count_or_share,
    "portion": portion,
    "flag": truth,
    "weights": class_weights,
}


def parse_grid(axes: Iterable[str]) -> dict[str, list[Any]]:
    """From texts such as max_depth=4,8,none. `none` stands for the default, unless it is one of the choices."""
    grid: dict[str, list[Any]] = {}
    for axis in axes:
        name, _, texts = axis.partition("=")
        declaration = DECLARATIONS.get(name := name.strip().lstrip("-").replace("-", "_"))
        parse, choices = (PARSERS.get(declaration.kind, str), declaration.choices) if declaration else (str, ())
        if "=" in texts:
            raise OptionError("""In --grid, write each class_weight as JSON: class_weight={"yes":2},{"yes":5}.""")
        try:
            values = [own.strip() for own in re.split(r",(?![^{]*})", texts)]
            grid.setdefault(name, []).extend(
                None if own.lower() == "none" and own not in choices else parse(own) for own in values
            )
        except ValueError:
            raise OptionError(f"Cannot understand --grid {axis!r}. Write it as max_depth=4,8,12.") from None
    return grid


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
    choices = [*declaration.choices, *["COUNT", "SHARE"] * (declaration.kind == "portion")]
    return click.option(
        flag,
        type=PARSERS.get(declaration.kind, str),
        metavar=f"[{'|'.join(choices)}]" if choices else metavar,
        multiple=repeats,
        help=declaration.help
        + " Repeat the flag for more." * repeats
        + f" Default: {default}." * (default is not None),
    )


def keywords(flags: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in flags.items() if value not in (None, ()) and name != "quiet"}
    return given | {"progress": not flags["quiet"]}
