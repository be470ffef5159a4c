"""A training set, made ready in three rounds of tasks: read the shards, survey the drafts, encode the blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from rainforest.data.blocks import Block, join, rows_per_block
from rainforest.data.codebook import Codebook
from rainforest.data.drafts import Receipt, read_piece
from rainforest.data.encoding import Encoded, Order, Recipe, choose_coding, encode_draft, make_codebook
from rainforest.data.roles import Roles
from rainforest.data.schema import Column, merge_levels
from rainforest.data.source import Source
from rainforest.data.survey import Survey, combine, sample_rows, survey_draft
from rainforest.data.target import settle_target
from rainforest.errors import DataError
from rainforest.options import DEFAULT_BINS, Options
from rainforest.runtime.arrays import Array, offsets
from rainforest.runtime.progress import Progress
from rainforest.runtime.team import Team

CODE_SAMPLE_ROWS = 1 << 14  # enough for codes of roughly equal population, which decide only the cost
BIN_SAMPLE_ROWS = 1 << 17  # for the edges of `ss`, which decide the model
SPIES_SAMPLE_SHARE = 32  # one row in so many, up to a block
IDENTIFIER_SHARE = 0.9  # text with this many levels per row names rows rather than describes them
IDENTIFIER_MIN_ROWS = 100


@dataclass(frozen=True)
class Dataset:
    """The coordinator's view of blocks that are in the workers' store."""

    features: list[Column]
    target: Column
    book: Codebook
    block_rows: dict[str, int]
    sample: Block
    class_rows: Array  # empty for regression
    target_range: tuple[float, float]
    heaviest: float | None  # None if all rows weigh the same
    left_out: dict[str, str]

    @property
    def rows(self) -> int:
        return sum(self.block_rows.values())


def load_dataset(source: Source, roles: Roles, options: Options, team: Team, progress: Progress) -> Dataset:
    receipts = _read(source, roles, team, progress)
    block_rows = {receipt.name: receipt.rows for receipt in receipts}
    with progress.phase("encode", sum(block_rows.values())):
        columns, tables = _merge_columns(roles, receipts)
        left_out = roles.left_out | _identifiers(columns[:-1], receipts, options)
        kept = [number for number, column in enumerate(columns[:-1]) if column.name not in left_out]
        if not kept:
            raise DataError(f"Only identifiers are left to learn from in {source.origin}. Name one as categorical.")
        features = [columns[number] for number in kept]

        bins = (options.max_bins or DEFAULT_BINS) if options.split_method == "ss" else None
        sampled = _sample(block_rows, BIN_SAMPLE_ROWS if bins else CODE_SAMPLE_ROWS, options)
        *surveys, target_survey = _survey(columns, sampled, team)
        codings = [choose_coding(columns[number], surveys[number], bins) for number in kept]
        book = make_codebook(features, codings, np.array([roles.features[number].narrow for number in kept]))
        target = settle_target(columns[-1], target_survey, options.stated_task, source.origin)
        classes = None if target.levels is None else choose_coding(target, target_survey, None).segments

        heaviest = _heaviest(receipts)
        recipe = Recipe(np.array(kept), book, target, classes, heaviest is not None)
        samples, class_rows, ranges = zip(*_encode(recipe, block_rows, tables, options, team, progress), strict=True)
    target_range = float(np.min(ranges)), float(np.max(ranges))
    return Dataset(
        features, target, book, block_rows, join(samples), np.sum(class_rows, axis=0), target_range, heaviest, left_out
    )


def _read(source: Source, roles: Roles, team: Team, progress: Progress) -> list[Receipt]:
    pieces = source.pieces(rows_per_block(len(roles.features)))
    receipts: list[Receipt] = []
    with progress.phase("read", source.rows):
        results = team.map(partial(read_piece, team.store, roles), enumerate(pieces))
        for piece, result in zip(pieces, results, strict=True):
            receipts += result
            progress.advance(piece.rows)
    if not receipts:
        weight = "" if roles.weight is None else f" and a weight above 0 in {roles.weight!r}"
        raise DataError(f"No row of {source.origin} has a value of {roles.target.name!r}{weight}. Give rows that do.")
    return receipts


def _merge_columns(roles: Roles, receipts: list[Receipt]) -> tuple[list[Column], list[dict[int, Array]]]:
    """The features and the target with all their levels, and each draft's tables from its own levels to those."""
    columns = []
    tables: list[dict[int, Array]] = [{} for _ in receipts]
    for number, field in enumerate([*roles.features, roles.target]):
        levels = None
        if field.categorical:
            levels, positions = merge_levels([receipt.levels[number] for receipt in receipts])
            for table, draft_positions in zip(tables, positions, strict=True):
                table[number] = draft_positions
        columns.append(Column(field.name, field.type, levels))
    return columns, tables


def _identifiers(features: list[Column], receipts: list[Receipt], options: Options) -> dict[str, str]:
    asked_for = {*(options.features or ()), *(options.categorical or ())}
    found = {}
    for number, column in enumerate(features):
        if column.levels is not None and column.name not in asked_for:
            present = sum(receipt.present[number] for receipt in receipts)
            if present >= IDENTIFIER_MIN_ROWS and len(column.levels) > IDENTIFIER_SHARE * present:
                found[column.name] = "it differs in nearly every row; name it as categorical to keep it"
    return found


def _heaviest(receipts: list[Receipt]) -> float | None:
    weights = np.array([receipt.weight_range for receipt in receipts])
    return float(weights.max()) if weights.min() < weights.max() else None


def _sample(block_rows: dict[str, int], size: int, options: Options) -> dict[str, Array]:
    """Each block's rows in a sample of this size."""
    firsts = offsets(list(block_rows.values()))
    return dict(zip(block_rows, sample_rows(firsts, size, options.random_state), strict=True))


def _survey(columns: list[Column], sampled: dict[str, Array], team: Team) -> list[Survey | None]:
    """A survey of each ordered column, and None for the others."""
    ordered = [number for number, column in enumerate(columns) if column.levels is None]
    by_draft = team.map(partial(survey_draft, team.store, ordered), sampled.items())
    surveys = dict(zip(ordered, map(combine, zip(*by_draft, strict=True)), strict=True))
    return [surveys.get(number) for number in range(len(columns))]


def _encode(
    recipe: Recipe,
    block_rows: dict[str, int],
    tables: list[dict[int, Array]],
    options: Options,
    team: Team,
    progress: Progress,
) -> Iterator[Encoded]:
    spies_rows = min(sum(block_rows.values()) // SPIES_SAMPLE_SHARE, rows_per_block(len(recipe.sources)))
    sampled = _sample(block_rows, spies_rows if options.split_method == "spies" else 0, options)
    results = team.map(partial(encode_draft, team.store, recipe), map(Order, sampled, tables, sampled.values()))
    for rows, result in zip(block_rows.values(), results, strict=True):
        yield result
        progress.advance(rows)
