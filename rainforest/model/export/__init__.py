"""A model in formats that other programs read. Each writer gives the contents, and notes on what it cannot hold."""

from collections.abc import Sequence

from rainforest.declaration import Declaration
from rainforest.errors import ExportError, OptionError
from rainforest.model.file import ModelFile
from rainforest.model.outputs import Outputs
from rainforest.model.whole import Whole
from rainforest.options import EXPORT_FORMATS


def export(
    file: ModelFile, format: str, table: str | None, keep: Sequence[str] | None, proba: bool
) -> tuple[str | bytes, list[str]]:
    from rainforest.model.export import dot, json, sql

    Declaration("choice", "", EXPORT_FORMATS).check("format", format)
    if format == "sql":
        table = Declaration("column", "").check("table", "data" if table is None else table)
        return sql.write(Whole(file), table, Outputs(file.header, keep, proba))
    for name in (name for name, value in {"table": table, "keep": keep, "proba": proba}.items() if value):
        raise OptionError(f"{name} applies only to format sql. Drop it.")
    if format != "onnx":
        return (dot if format == "dot" else json).write(Whole(file))
    try:
        from rainforest.model.export import onnx
    except ModuleNotFoundError as error:
        raise ExportError(
            f"ONNX needs {error.name}, which is missing. In the clone, run: pip install '.[onnx]'"
        ) from None
    return onnx.write(Whole(file))
