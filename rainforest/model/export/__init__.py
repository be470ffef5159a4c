"""A model in formats that other programs read. Each writer gives the contents, and notes on what it cannot hold."""

import importlib
from collections.abc import Sequence
from typing import Any, TypedDict

from rainforest.declaration import checked
from rainforest.errors import ExportError, OptionError
from rainforest.model.file import ModelFile
from rainforest.model.whole import Whole
from rainforest.options import EXPORT_FORMATS


class ExportOptions(TypedDict, total=False):
    table: str | None
    keep: Sequence[str] | None
    proba: bool
    threshold: float | None
    tree: int | None
    max_depth: int | None


def export(file: ModelFile, format: str, options: dict[str, Any]) -> tuple[str | bytes, list[str]]:
    checked("format", format, "choice", *EXPORT_FORMATS)
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    if stray := sorted(given.keys() - set(EXPORT_FORMATS[format])):
        raise OptionError(f"{stray[0]} does not apply to format {format}. Drop it.")
    try:
        writer = importlib.import_module(f"{__name__}.{format}")
    except ModuleNotFoundError as error:
        raise ExportError(
            f"Format {format} needs {error.name}, which is missing. In the clone, run: pip install '.[{format}]'"
        ) from None
    return writer.write(Whole(file), **given)
