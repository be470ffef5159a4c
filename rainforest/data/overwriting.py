"""Keeping a result from replacing a file of data."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from rainforest.data.text.contents import UNPACKERS
from rainforest.data.text.rows import MAX_ROW_BYTES
from rainforest.errors import OutputError
from rainforest.runtime.output import PathLike, check_file, resolve

TEXT_ENDINGS = (".csv", ".tsv", ".psv", ".tab", ".txt", ".dat", ".data", "")
EXPORTS = (b"{", b"\x08")  # how JSON and ONNX start, whose first lines are no header


def check_output(
    path: PathLike, inputs: Sequence[PathLike], is_result: Callable[[pq.FileMetaData], bool] = lambda _: False
) -> None:
    """Refuse to replace a file of data that is not an earlier result of the same kind.

    In `--out data/*.parquet`, with the output's name forgotten, the shell makes the first shard the output.
    """
    check_file(path, inputs)
    if not (older := resolve(path)).exists():
        return
    try:
        is_data, kind = not is_result(pq.read_metadata(pa.OSFile(str(older)))), "Parquet data"
    except OSError, pa.ArrowException:
        is_data, kind = _is_other_text(older), "data"
    if is_data:
        raise OutputError(f"{os.fspath(path)!r} holds other {kind}. Choose another name, or remove it first.")


def _is_other_text(path: Path) -> bool:
    """Whether a file looks like a table, and not like one of predictions."""
    if path.suffix.lower() not in TEXT_ENDINGS:
        return path.suffix.lower() in UNPACKERS
    with path.open("rb") as file:
        line = file.readline(MAX_ROW_BYTES).strip()
    cells = re.split(rb"[,;\t|]", line)
    return len(cells) > 1 and b'"prediction"' not in cells and not line.startswith(EXPORTS)
