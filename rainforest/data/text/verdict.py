"""The one rule that gives a column of text its type, from the tally of all its cells in all files."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from rainforest.data.schema import Column, family
from rainforest.data.text.cells import MISSING_MARKS, SPACES, Kind
from rainforest.data.text.file import TextFile
from rainforest.data.text.forms import Form
from rainforest.data.text.tally import Tally
from rainforest.errors import DataError

STRAY_SHARE = 0.1  # so few words among numbers are mistakes, and so few numbers among words are words

OTHER_MARK = {".": ",", ",": "."}
THREE = {".": Kind.POINT_THREE, ",": Kind.COMMA_THREE}
# By decimal mark: the kinds that can have no other, that have a fraction, and that have a mark between thousands
PROOF = {".": (Kind.POINT, Kind.COMMAS, Kind.COMMAS_AND_POINT), ",": (Kind.COMMA, Kind.POINTS, Kind.POINTS_AND_COMMA)}
FRACTIONS = {
    ".": (Kind.POINT, Kind.POINT_THREE, Kind.COMMAS_AND_POINT),
    ",": (Kind.COMMA, Kind.COMMA_THREE, Kind.POINTS_AND_COMMA),
}
GROUPED = {
    ".": (Kind.COMMAS, Kind.COMMA_THREE, Kind.COMMAS_AND_POINT),
    ",": (Kind.POINTS, Kind.POINT_THREE, Kind.POINTS_AND_COMMA),
}
LOOKALIKES = {
    Kind.ZERO_LED: "to keep its leading zeros, as in {}. For numbers, name it in as_number (--as-number)",
    Kind.TOO_LONG: "to keep all digits of {}. For numbers, name it in as_number (--as-number)",
    Kind.AMOUNT: "for its cells like {}. For numbers, name it in as_number (--as-number)",
    Kind.LOCAL_DATE: "for its cells like {}. For dates, write them as 2024-01-31",
}


@dataclass(frozen=True)
class Custom:
    """What the options and the other columns say of decimal marks."""

    stated: str | None
    proven: Collection[str]
    delimiters: Collection[str]  # of the files

    @classmethod
    def of(cls, tallies: Collection[Tally], stated: str | None, files: Sequence[TextFile]) -> Custom:
        numbers = [tally for tally in tallies if tally.families().keys() == {"numbers"}]
        proven = [mark for mark in PROOF if any(own.has(*PROOF[mark]) for own in numbers)]
        return cls(stated, proven, {file.dialect.marks.delimiter for file in files})


POINT_CUSTOM = Custom(".", (), ())


@dataclass(frozen=True)
class Case:
    """A column to be typed."""

    name: str
    tally: Tally
    custom: Custom
    learned: Column | None = None  # as a model knows it
    stated: str | None = None  # the family that the options give it
    lenient: bool = False  # whether it is text if in doubt

    def decide(self) -> Form:
        if self.learned is not None:
            return self._form(family(self.learned.type))
        if self.stated is not None or self.tally.trusted:
            return self._form(self.stated or "numbers")
        tally, families = self.tally, self.tally.families()
        if not families:
            return self._form("text") if self.lenient else Form(pa.null())
        usual = _usual(families)
        if len(families) > 1 and not self.lenient and usual not in ("text", "booleans"):
            self._refuse_clash()
            if _are_strays(families.total() - families[usual], families[usual], len(tally.words) == 1):
                raise self._stray(usual)
        if len(families) == 1 and usual != "text" and not _are_codes(tally):
            return self._form(usual)
        return self._form("text")

    def _form(self, wanted: str) -> Form:
        tally = self.tally
        base = replace(tally.prepared, padded=tally.padded, trusted=tally.trusted)
        if wanted in ("text", "nothing"):
            verbatim = _odd_levels(self.learned) if tally.padded or tally.has(Kind.BLANK) else ()
            return Form(pa.string(), tally.padded, ("", *base.marks) * tally.has(Kind.BLANK), verbatim=verbatim)
        also = {"durations": (Kind.WHOLE, Kind.NEGATIVE), "booleans": (Kind.WHOLE,)}.get(wanted, ())
        if any(kind.family not in (wanted, "nothing") and kind not in also for kind in tally.cells):
            raise self._stray(wanted)
        base = replace(
            base, marks=("", *MISSING_MARKS, *base.marks) * (tally.trusted or tally.has(Kind.BLANK, Kind.MARK))
        )
        if wanted == "numbers":
            return self._number_form(base)
        base = replace(base, replaced=((" UTC", "Z"),) if wanted == "times with a zone" else ())
        return replace(base, type=self.learned.type if self.learned and also else _other_type(wanted, tally))

    def _number_form(self, base: Form) -> Form:
        tally, mark = self.tally, self._decimal_mark()
        if tally.has(*(foreign := PROOF[OTHER_MARK[mark]])):
            raise DataError(
                f"Column {self.name!r} has {tally.example(foreign)}, but its decimal mark is {mark!r}. Correct that "
                "cell, give the mark as decimal (--decimal), or name the column in as_text (--as-text)."
            )
        steps = {
            (OTHER_MARK[mark], ""): tally.has(*GROUPED[mark]),
            (",", "."): mark == "," and tally.has(*FRACTIONS[mark]),
            ("+", ""): tally.has(Kind.PLUS),
        }
        real = tally.trusted or tally.has(Kind.REAL, Kind.TOO_LONG, *FRACTIONS[mark]) or _has_both_ends(tally)
        number = pa.float64() if real else pa.uint64() if tally.has(Kind.UNSIGNED) else pa.int64()
        if self.learned is not None and pa.types.is_floating(self.learned.type):
            number = self.learned.type  # "0.1" is then the float32 that it was written from
        return replace(base, type=number, replaced=tuple(step for step, needed in steps.items() if needed))

    def _decimal_mark(self) -> str:
        tally, custom = self.tally, self.custom
        counts = {mark: sum(tally.cells[kind] for kind in kinds) for mark, kinds in PROOF.items()}
        if stated := ("." if tally.trusted else custom.stated):
            return stated
        proven = [max(counts, key=counts.__getitem__)] if any(counts.values()) else list(custom.proven)
        only_commas = set(custom.delimiters) == {","}
        if len(proven) == 1:  # but to read a mark as thousands where the delimiter speaks against it is too bold
            mark, bold = proven[0], "," in custom.delimiters if proven == [","] else len(custom.delimiters) > 1
            doubtful = bold and tally.has(THREE[OTHER_MARK[mark]]) and not tally.has(*PROOF[mark][1:])
        else:
            mark, dotted = ".", ";" in custom.delimiters and tally.has(Kind.POINT_THREE)
            doubtful = dotted or (tally.has(Kind.COMMA_THREE) and not only_commas)
        if not doubtful:
            return mark
        raise DataError(
            f"Column {self.name!r} has {tally.example((Kind.COMMA_THREE, Kind.POINT_THREE))}, which could be "
            "thousands or a fraction. Give the decimal mark as decimal (--decimal)."
        )

    def _refuse_clash(self) -> None:
        if len(self.tally.pure_files) > 1:
            (one, here), (other, there), *_ = self.tally.pure_files.items()
            raise DataError(
                f"Column {self.name!r} holds {one} in {here} but {other} in {there}. "
                "Correct one of them, or name the column in as_text (--as-text)."
            )

    def _stray(self, wanted: str) -> DataError:
        example = self.tally.example(_other_kinds(wanted))
        subject = f"The model learned column {self.name!r} as" if self.learned else f"Column {self.name!r} holds"
        remedies = ["Correct that cell", "give it as missing (--missing)"]
        remedies += ["name the column in as_number (--as-number)"] * self.tally.has(Kind.AMOUNT)
        remedies += ["name the column in as_text (--as-text)"] * (not self.learned)
        remedies += ["skip a title with skip_rows (--skip-rows)"] * bool(re.search(r" in line [1-9] of ", example))
        return DataError(f"{subject} {wanted}, but it has {example}. {', '.join(remedies[:-1])}, or {remedies[-1]}.")

    def surprise(self) -> tuple[str, list[Kind]] | None:
        """If it is text although it looks like values: why, and the kinds of which an example completes that."""
        tally, families = self.tally, self.tally.families()
        if self.learned or self.stated or self.lenient or self.decide().type != pa.string():
            return None
        for kind, why in LOOKALIKES.items():
            if tally.has(kind) and (
                {*families} == {kind.family} == {"numbers"} or 2 * tally.cells[kind] > families.total()
            ):
                return why, [kind]
        if (usual := _usual(families)) in ("text", "booleans") or families[usual] < STRAY_SHARE * families.total():
            return None
        return f"since it mixes {usual} with cells like {{}}", _other_kinds(usual)


def _usual(families: Counter[str]) -> str:
    """The commonest family that a word would be a stray in, if there is one."""
    return max(families, key=lambda own: (own not in ("text", "booleans"), families[own]))


def _other_kinds(wanted: str) -> list[Kind]:
    return [kind for kind in Kind if kind.family not in (wanted, "nothing")]


def _are_strays(others: int, usual: int, one_word: bool) -> bool:
    least = STRAY_SHARE * (others + usual)
    return others <= least or (one_word and usual >= least)


def _are_codes(tally: Tally) -> bool:
    """Digits that a number would not keep."""
    if tally.has(Kind.REAL, *FRACTIONS["."], *FRACTIONS[","]):
        return False
    return tally.has(Kind.ZERO_LED, Kind.TOO_LONG) or _has_both_ends(tally)


def _has_both_ends(tally: Tally) -> bool:
    return tally.has(Kind.UNSIGNED) and tally.has(Kind.NEGATIVE)


def _other_type(wanted: str, tally: Tally) -> pa.DataType:
    unit = "ns" if tally.has(Kind.FINE_TIME, Kind.FINE_ZONED, Kind.FINE_CLOCK) else "us"
    return {
        "booleans": pa.bool_(),
        "dates or times": pa.timestamp(unit) if tally.has(Kind.TIME, Kind.FINE_TIME) else pa.date32(),
        "times with a zone": pa.timestamp(unit, "UTC"),
        "times of day": pa.time64(unit),
    }[wanted]


def _odd_levels(column: Column | None) -> tuple[str, ...]:
    if column is None or column.levels is None or not column.is_text:
        return ()
    import pyarrow.compute as pc

    odd = column.levels.filter(pc.match_substring_regex(column.levels, f"^[{SPACES}]|[{SPACES}]$|^$"))
    return tuple(level.decode(errors="replace") for level in odd.to_pylist())
