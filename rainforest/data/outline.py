"""The first half of loading a training set: read the shards into drafts, and find out what is in them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from rainforest.data.blocks import Stored, rows_per_block
from rainforest.data.census import Census
from rainforest.data.drafts import Draft, levels_of, read_piece
from rainforest.data.encoding import Coding, choose_coding, listed_levels
from rainforest.data.roles import Roles
from rainforest.data.schema import Column, family
from rainforest.data.sources.source import Source
from rainforest.data.survey import FEW_VALUES, Survey, combine, few_values, sample_rows, survey_draft
from rainforest.data.target import MAX_CLASSES, settle_target, too_many_classes
from rainforest.data.vocabulary import Vocabulary
from rainforest.errors import DataError
from rainforest.options import DEFAULT_BINS, Options
from rainforest.runtime.arrays import Array, batches, offsets
from rainforest.runtime.progress import Progress
from rainforest.runtime.team import Team

CODE_SAMPLE_ROWS = 1 << 14  # enough for codes of roughly equal population, which decide only the cost
BIN_SAMPLE_ROWS = 1 << 17  # for the edges of `ss`, which decide the model
IDENTIFIER_SHARE = 0.9  # text with this many levels per row names rows rather than describes them
IDENTIFIER_MIN_ROWS = 100
MAX_CATEGORIES = 50_000_000  # in one column
READER_PART = 0.4  # of a share; the rest is for the rows
LEAST_SHARED_VALUES = 1 << 19  # in a block; fewer are counted sooner than a worker wakes
BINNED_TIMES_LONGER = 4  # such boosting counts a row at a time, so a column need not stay in cache


@dataclass(frozen=True)
class Outline:
    """All that is known before the categories are gathered, which tells what the job will need."""

    roles: Roles
    census: Census
    kept: list[int]  # the features' columns in the drafts
    codings: dict[int, Coding]  # of those that are ordered
    target: Column
    class_coding: Coding | None  # None for regression
    left_out: dict[str, str]

    @property
    def rows(self) -> int:
        return sum(draft.rows for draft in self.census.drafts)

    @property
    def categorical(self) -> list[int]:
        return [column for column in self.kept if column not in self.codings]


def outline_dataset(source: Source, roles: Roles, options: Options, team: Team, progress: Progress) -> Outline:
    census = _read(source, roles, options, team, progress)
    left_out = roles.left_out | _identifiers(roles, census, options)
    _check_categories(roles, census, source.origin, lambda name: name not in left_out)
    unused = {*left_out, roles.fold}
    kept = [number for number, feature in enumerate(roles.features) if feature.name not in unused]
    if not kept:
        raise DataError(f"Only identifiers are left to learn from in {source.origin}. Name one as categorical.")

    bins = (options.max_bins or DEFAULT_BINS) if options.method == "ss" else None
    sampled = sample_of(census.drafts, BIN_SAMPLE_ROWS if bins else CODE_SAMPLE_ROWS, options)
    target_column = len(roles.features)
    ordered = [number for number in (*kept, target_column) if number not in census.sketches]
    codings, target_survey = {}, None
    with progress.phase("survey", len(ordered)):
        for number, survey in _survey(ordered, census.drafts, sampled, team, progress):
            if number == target_column:
                target_survey = survey
            else:
                codings[number] = choose_coding(roles.features[number].type, survey, bins, options.binning)
        target = Column(roles.target.name, roles.target.type)
        if target_survey is None:
            (classes,) = gather_vocabularies([target_column], census.drafts, team).values()
            target = Column(target.name, target.type, classes.levels)
    target = settle_target(target, target_survey, options.stated_task, source.origin)
    class_coding = None
    if target.levels is not None and target_survey is not None:
        class_coding = choose_coding(target.type, target_survey)
    elif target.levels is not None:
        class_coding = listed_levels(len(target.levels))
    return Outline(roles, census, kept, codings, target, class_coding, left_out)


def gather_vocabularies(columns: list[int], drafts: list[Stored], team: Team) -> dict[int, Vocabulary]:
    """All levels of these columns, sorted."""
    found: dict[int, Vocabulary] = {}
    sites = [draft.site for draft in drafts]
    for by_column in team.map(partial(levels_of, columns=columns), drafts if columns else [], sites, ahead=2):
        for column, levels in zip(columns, by_column, strict=True):
            found[column] = found[column].extended(levels) if column in found else Vocabulary.of(levels)
    return {column: found.pop(column).sorted() for column in columns}


def sample_of(drafts: list[Stored], size: int, options: Options) -> list[Array]:
    """Each draft's rows in a sample of this size."""
    return sample_rows(offsets([draft.rows for draft in drafts]), size, options.random_state)


def loading_bytes(source: Source, roles: Roles) -> int:
    """What a row takes while its block is made: as read, beside the next batch and the draft; or as draft and block."""
    fields = [*roles.features, roles.target]
    reading = sum((2 + field.categorical) * source.width(field.name) + field.key_bytes + 1 for field in fields)
    encoding = sum(2 * field.key_bytes + 3 for field in fields)
    one_column = 160 if any(field.categorical for field in fields) else 40  # Arrow's hash table, or a few copies
    return int(max(reading, encoding)) + one_column + 24 * (roles.weight is not None) + 160 * bool(roles.query)


def _block_rows(source: Source, roles: Roles, options: Options, team: Team) -> int:
    columns, longer = len(roles.features), BINNED_TIMES_LONGER if options.is_boosted and options.method == "ss" else 1
    rows = rows_per_block(columns, loading_bytes(source, roles), int(team.share * (1 - READER_PART)), longer)
    if not options.is_boosted:
        return rows
    # Its blocks stay with their workers to the end, so those should have equal shares.
    even = math.ceil(source.rows / (team.size * math.ceil(source.rows / team.size / rows)))
    return min(max(even, LEAST_SHARED_VALUES // columns), rows)


def _read(source: Source, roles: Roles, options: Options, team: Team, progress: Progress) -> Census:
    rows = _block_rows(source, roles, options, team)
    pieces = source.pieces(rows, int(team.share * READER_PART))
    has_classes = options.stated_task == "classification" or family(roles.target.type) != "numbers"
    check = partial(_check_classes, roles=roles, origin=source.origin, has_classes=has_classes)
    census, asked_for = Census(), _asked_for(options)
    with progress.phase("read", source.rows):
        results = team.map(partial(read_piece, roles=roles, check=check), enumerate(pieces))
        for piece, own in zip(pieces, results, strict=True):
            census.add(own)
            check(None, census)
            _check_categories(roles, census, source.origin, asked_for.__contains__)
            progress.advance(piece.rows)
    if not census.rows_read:
        raise source.no_rows()
    if not census.drafts:
        weight = "" if roles.weight is None else f" and a weight above 0 in {roles.weight!r}"
        raise DataError(f"No row of {source.origin} has a value of {roles.target.name!r}{weight}. Give rows that do.")
    return census


def _check_classes(draft: Draft | None, census: Census, roles: Roles, origin: str, has_classes: bool) -> None:
    if (target := len(roles.features)) in census.sketches:
        too_many = census.levels(target) > MAX_CLASSES
    else:
        too_many = has_classes and draft is not None and few_values(draft.target) is None
    if too_many:
        raise too_many_classes(roles.target.name, origin)


def _check_categories(roles: Roles, census: Census, origin: str, is_kept: Callable[[str], bool]) -> None:
    for number, count in census.draft_levels.items():
        if count > MAX_CATEGORIES and census.levels(number) > MAX_CATEGORIES and is_kept(name := roles.names[number]):
            raise DataError(
                f"Column {name!r} of {origin} has more than {MAX_CATEGORIES:,} categories, the limit. "
                "Group them, or leave the column out with ignore (--ignore)."
            )


def _asked_for(options: Options) -> set[str]:
    return {*(options.features or ()), *(options.categorical or ())}


def _identifiers(roles: Roles, census: Census, options: Options) -> dict[str, str]:
    asked_for, found = {*_asked_for(options), roles.fold}, {}
    for number, feature in enumerate(roles.features):
        if feature.categorical and feature.name not in asked_for:
            present = census.present[number]
            if present >= IDENTIFIER_MIN_ROWS and census.levels(number) > IDENTIFIER_SHARE * present:
                found[feature.name] = (
                    "an identifier, different in nearly every row. To keep one, name it in categorical"
                )
    return found


def _survey(
    columns: list[int], drafts: list[Stored], sampled: list[Array], team: Team, progress: Progress
) -> Iterator[tuple[int, Survey]]:
    """A survey of each column, as many at a time as fit the coordinator's share."""
    sample_bytes = 16 * sum(map(len, sampled)) + 8 * FEW_VALUES * (1 + 4 * team.size)
    sites = [draft.site for draft in drafts]
    for some in batches([sample_bytes] * len(columns), team.share // 2):
        by_draft = team.map(partial(survey_draft, columns=columns[some]), zip(drafts, sampled, strict=True), sites)
        for column, survey in zip(columns[some], combine(by_draft, sum(map(len, sampled))), strict=True):
            yield column, survey
            progress.advance(1)
