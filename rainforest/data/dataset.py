"""The second half of loading a training set: gather its categories, and encode its drafts as blocks."""

import hashlib
from dataclasses import dataclass
from functools import partial

import numpy as np

from rainforest.data.blocks import Block, Stored, join
from rainforest.data.codebook import Codebook
from rainforest.data.encoding import Encoded, Order, Recipe, encode_draft, listed_levels, make_codebook
from rainforest.data.folds import MAX_FOLDS, Folds
from rainforest.data.outline import Outline, gather_vocabularies, sample_of
from rainforest.data.schema import Column
from rainforest.data.vocabulary import Vocabulary, hashes
from rainforest.errors import DataError, counted
from rainforest.options import Options
from rainforest.runtime.arrays import Array, offsets
from rainforest.runtime.progress import Progress
from rainforest.runtime.team import Team

SPIES_SAMPLE_SHARE = 32  # one row in so many, up to a block


@dataclass(frozen=True)
class Dataset:
    """The coordinator's view of blocks that are in the workers' stores."""

    features: list[Column]
    target: Column
    book: Codebook
    blocks: list[Stored]
    sample: Block
    class_rows: Array  # empty for regression
    target_range: tuple[float, float]
    heaviest: float | None  # None if all rows weigh the same
    spilled_bytes: int
    fingerprint: str | None  # of all that the model depends on, if there is a checkpoint to compare it with
    rows: int
    folds: list[str]  # the names of those that can be held out

    @property
    def target_varies(self) -> bool:
        return (
            int(np.count_nonzero(self.class_rows)) > 1
            if len(self.class_rows)
            else self.target_range[0] < self.target_range[1]
        )


def encode_dataset(
    outline: Outline, options: Options, team: Team, progress: Progress, folds: Folds | None, numbered: bool
) -> Dataset:
    census, fields = outline.census, [outline.roles.features[column] for column in outline.kept]
    with progress.phase("encode", outline.rows):
        vocabularies = gather_vocabularies(outline.categorical, census.drafts, team)
        levels = {column: vocabulary.levels for column, vocabulary in vocabularies.items()}
        codings = outline.codings | {column: listed_levels(len(own)) for column, own in levels.items()}
        features = [Column(own.name, own.type, levels.get(at)) for at, own in zip(outline.kept, fields, strict=True)]
        narrow = np.array([field.narrow for field in fields])
        book = make_codebook(features, [codings[column] for column in outline.kept], narrow)
        if outline.roles.target.categorical:
            vocabularies[len(outline.roles.features)] = Vocabulary.of(outline.target.levels)
        fold_names = [] if folds is None else _name_folds(folds, outline, vocabularies, team)

        heaviest = census.heaviest if census.weighted else None
        recipe = Recipe(
            np.array(outline.kept),
            book,
            vocabularies,
            outline.target,
            None if outline.class_coding is None else outline.class_coding.segments,
            weighted=heaviest is not None,
            fingerprinted=options.checkpoint is not None,
            folds=folds,
            numbered=numbered,
            seed=options.random_state,
        )
        samples, total = _encode(recipe, census.drafts, options, team, progress)
    fingerprint = _fingerprint([*features, outline.target], book, total) if recipe.fingerprinted else None
    return Dataset(
        features,
        outline.target,
        book,
        census.drafts,
        join(samples),
        total.class_rows,
        total.target_range,
        heaviest,
        total.spilled_bytes,
        fingerprint,
        outline.rows,
        fold_names,
    )


def _name_folds(folds: Folds, outline: Outline, vocabularies: dict[int, Vocabulary], team: Team) -> list[str]:
    """If they come from a column, this adds its vocabulary."""
    if folds.column is None:
        return [str(number + 1) for number in range(folds.count or 1)]
    census, column = outline.census, len(outline.roles.features) - 1
    if census.present[column] < outline.rows:
        raise DataError(
            f"fold_column {folds.column!r} has missing values. Fill them, or leave those rows out with where."
        )
    if not 2 <= (count := census.levels(column)) <= MAX_FOLDS:
        raise DataError(
            f"fold_column {folds.column!r} has {counted(count, 'value')}. Give one with 2 to {MAX_FOLDS:,}."
        )
    vocabularies |= gather_vocabularies([column], census.drafts, team)
    return Column(folds.column, outline.roles.features[column].type, vocabularies[column].levels).level_names()


def _encode(
    recipe: Recipe, drafts: list[Stored], options: Options, team: Team, progress: Progress
) -> tuple[list[Block], Encoded]:
    rows = [draft.rows for draft in drafts]
    spies_rows = min(sum(rows) // SPIES_SAMPLE_SHARE, max(rows)) if options.method == "spies" else 0
    orders = map(Order, drafts, offsets(rows)[:-1].tolist(), sample_of(drafts, spies_rows, options), strict=True)
    results = team.map(partial(encode_draft, recipe=recipe), orders, [draft.site for draft in drafts])
    samples, total = [], None
    for size, (sample, encoded) in zip(rows, results, strict=True):
        samples.append(sample)
        total = encoded if total is None else total.plus(encoded)
        progress.advance(size)
    assert total is not None
    return samples, total


def _fingerprint(columns: list[Column], book: Codebook, total: Encoded) -> str:
    digest = hashlib.sha256(repr([(column.name, str(column.type)) for column in columns]).encode())
    level_hashes = [hashes(column.levels) for column in columns if column.levels is not None]
    for array in (book.first, book.segments["key"], total.fingerprints, *level_hashes):
        digest.update(array.tobytes())
    return digest.hexdigest()
