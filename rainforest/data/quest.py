"""The synthetic loan applicants of Agrawal, Imielinski and Swami (1993), with their ten labelling functions."""

from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import to_arrow, to_text
from rainforest.data.sharding import write_shards
from rainforest.declaration import checked
from rainforest.keywords import WorkOptions
from rainforest.options import DECLARATIONS, ROWS_PER_SHARD, WORK_OPTIONS, Options
from rainforest.runtime.arrays import Array
from rainforest.runtime.budget import Need
from rainforest.runtime.hiring import open_team
from rainforest.runtime.output import PathLike
from rainforest.runtime.progress import Progress

CHUNK_ROWS = 250_000
ROW_BYTES = 300  # to draw a chunk, and hold another

RANGES = {
    "salary": (20_000, 150_000),
    "commission": (10_000, 75_000),
    "age": (20, 80),
    "hvalue": (50_000, 1_350_000),
    "hyears": (1, 30),
    "loan": (0, 500_000),
}


def generate(
    out: PathLike,
    rows: int,
    function: int = 7,
    perturbation: float = 0.05,
    random_state: int = 0,
    **options: Unpack[WorkOptions],
) -> list[Path]:
    """Write a new folder of Parquet shards of Quest data, whose `label` is A or B. Returns their paths.

    The options are `n_jobs`, `memory`, `scratch` and `progress`.
    """
    rows = checked("rows", rows, "integer", least=1)
    function = checked("function", function, "integer", least=1, most=10)
    perturbation = checked("perturbation", perturbation, "number", most=1)
    random_state = DECLARATIONS["random_state"].check("random_state", random_state)
    run = Options.from_keywords(options, WORK_OPTIONS)
    progress = Progress(run.progress)

    def chunk(start: int) -> pa.Table:
        generator = np.random.default_rng([random_state, start])
        columns, in_a = draw(generator, min(CHUNK_ROWS, rows - start), function, perturbation)
        labels = to_text(["B", "A"]).take(to_arrow(in_a.view(np.int8)))
        return pa.Table.from_arrays([*map(to_arrow, columns.values()), labels], [*columns, "label"])

    with progress.phase("generate", rows), open_team(run, Need(share=CHUNK_ROWS * ROW_BYTES)) as team:
        tables = progress.counted(team.map(lambda _, start: chunk(start), range(0, rows, CHUNK_ROWS), ahead=2))
        return write_shards(tables, chunk(rows).schema, out, rows, ROWS_PER_SHARD, team.share)


def draw(
    generator: np.random.Generator, rows: int, function: int, perturbation: float
) -> tuple[dict[str, Array], Array]:
    """Some applicants' columns, and who was in group A before the numbers were perturbed."""

    def whole(low: int, high: int) -> Array:
        return generator.integers(low, high + 1, rows, np.int32)

    salary, zipcode = generator.uniform(*RANGES["salary"], rows), whole(0, 8)
    house_price = (9 - zipcode) * 100_000.0
    people = {
        "salary": salary,
        "commission": generator.uniform(*RANGES["commission"], rows) * (salary < 75_000),
        "age": whole(*RANGES["age"]),
        "elevel": whole(0, 4),
        "car": whole(1, 20),
        "zipcode": zipcode,
        "hvalue": house_price * generator.uniform(0.5, 1.5, rows),
        "hyears": whole(*RANGES["hyears"]),
        "loan": generator.uniform(*RANGES["loan"], rows),
    }
    in_a = _in_group_a(people, function)
    for name, (low, high) in RANGES.items():
        exact = people[name]
        width = house_price if name == "hvalue" else high - low
        moved = np.clip(exact + width * perturbation * generator.uniform(-1, 1, rows), low, high)
        if exact.dtype.kind == "i":
            moved = np.rint(moved).astype(exact.dtype)
        people[name] = np.where(exact == 0, exact, moved) if name == "commission" else moved
    return people, in_a


def _in_group_a(people: dict[str, Array], function: int) -> Array:
    """Amounts are in thousands. A triple is for the ages under 40, 40 to 59, and 60 and over."""
    salary, loan, elevel = people["salary"] / 1000, people["loan"] / 1000, people["elevel"]
    income = salary + people["commission"] / 1000
    age_band = np.digitize(people["age"], (40, 60))

    def within(values: Array, lows: tuple[int, int, int], widths: Any) -> Array:
        low = np.take(lows, age_band)
        return (low <= values) & (values <= low + np.broadcast_to(widths, 3)[age_band])

    match function:
        case 1:
            return age_band != 1
        case 2 | 6:
            return within(salary if function == 2 else income, (50, 75, 25), 50)
        case 3:
            return within(elevel, (0, 1, 2), (1, 2, 2))
        case 4:
            educated = within(elevel, (0, 1, 2), (1, 2, 2))
            return np.where(educated, within(salary, (25, 50, 50), 50), within(salary, (50, 75, 25), 50))
        case 5:
            typical = within(salary, (50, 75, 25), 50)
            return np.where(typical, within(loan, (100, 200, 300), 200), within(loan, (200, 300, 100), 200))
    equity = people["hvalue"] / 1000 * np.maximum(people["hyears"] - 20, 0) / 10
    costs = {7: loan / 5 + 20, 8: 5 * elevel + 20, 9: 5 * elevel + loan / 5 + 10, 10: 5 * elevel - equity / 5 + 10}
    return 2 * income / 3 > costs[function]
