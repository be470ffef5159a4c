"""The errors that a user can cause."""

import difflib
from collections.abc import Iterable


class RainforestError(Exception):
    """Base of every error that a user can cause. The message names the cause and the remedy."""


class OptionError(RainforestError, ValueError):
    """An option is unknown, out of range, or at odds with another."""


class DataError(RainforestError, ValueError):
    """The data cannot be read, or cannot be used as asked."""


class ModelFileError(RainforestError):
    """A model file is missing, damaged, or of a later format."""


class OutputError(RainforestError):
    """A result cannot be written where it was asked for."""


class ResourceError(RainforestError):
    """A job has too little memory or scratch space."""


class WorkerError(RainforestError):
    """The workers cannot be reached, or cannot be kept running."""


class CheckpointError(RainforestError):
    """A checkpoint is of another job, in use, or cannot be written."""


class ExportError(RainforestError):
    """A format cannot hold a model."""


class ExportWarning(UserWarning):
    """A format holds a model only on some condition, which the message states."""


def spell_bytes(size: int) -> str:
    """A size, rounded up, as the option `memory` takes it."""
    if size < 2**20:
        return f"{size} bytes"
    mebibytes = -(-size // 2**20)
    return f"{mebibytes}MiB" if mebibytes < 10_000 else f"{-(-mebibytes // 1024)}GiB"


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a mistyped one, or else lists a few."""
    names = list(known)
    return nearest(name, names) or f"Choose from {', '.join(map(repr, names[:12]))}{', ...' if names[12:] else '.'}"


def nearest(name: str, known: Iterable[str]) -> str:
    """The same sentence, or nothing if no name is near."""
    by_folded = {known_name.casefold(): known_name for known_name in known}
    matches = difflib.get_close_matches(name.casefold()[:200], by_folded, n=1)
    return f"Did you mean {by_folded[matches[0]]!r}?" if matches else ""


def reason(error: Exception) -> str:
    """A library's complaint as one printable line."""
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return printable(text.strip().splitlines()[0]).rstrip(".")


def printable(text: str) -> str:
    """Users' text with line ends and terminal controls spelt out, so that it stays text."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
