"""The columns that `predict_to` writes beside those that it keeps."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from rainforest.data.buffers import to_arrow
from rainforest.declaration import checked
from rainforest.errors import OptionError
from rainforest.model.explanation import outputs_of, unit_of
from rainforest.model.header import Header
from rainforest.model.labels import positive_of
from rainforest.model.table import labels_of
from rainforest.runtime.arrays import Array


class Outputs:
    def __init__(self, header: Header, keep: Sequence[str] | None, proba: bool, explain: bool = False) -> None:
        self.keep = list(dict.fromkeys(checked("keep", () if keep is None else keep, "columns")))
        self._header, target = header, header.target
        self._labels = None if target.levels is None else labels_of(target)
        if proba:
            check_proba(header)
        self.probabilities = [f"proba_{name}" for name in target.level_names()] if proba else []

        self._positive = positive_of(target, header.options)
        outputs = outputs_of(header) if self._positive is None else None
        endings = ([f"_{name}" for name in outputs] if outputs else [""]) * explain
        parts = ["base_value", *(f"shap_{column.name}" for column in header.features)]
        numbers = self.probabilities + [part + ending for ending in endings for part in parts]
        self.fields = [("prediction", pa.float64() if self._labels is None else self._labels.type)]
        self.fields += [(name, pa.float64()) for name in numbers]
        for name, count in Counter([*self.keep, "prediction", *numbers]).most_common(1):
            if count > 1:
                raise OptionError(
                    f"The output would have its own column {name!r} twice. Rename one, or do not keep it."
                )

    @property
    def row_bytes(self) -> int:
        return 8 * len(self.fields) + (0 if self._labels is None else max(map(len, self._header.target.level_names())))

    @property
    def remark(self) -> str:
        """On explanations."""
        subject = "" if self._positive is None else f" of {self._header.target.level_names()[self._positive]!r}"
        return f"A base value and its SHAP values add up to the predicted {unit_of(self._header)}{subject}."

    def predictions(self, answers: Array, means: Array) -> list[pa.Array]:
        said = to_arrow(answers) if self._labels is None else self._labels.take(to_arrow(answers))
        return [said, *map(to_arrow, means.T[: len(self.probabilities)])]

    def explanations(self, base: Array, values: Array) -> list[pa.Array]:
        """From features x outputs x rows. Of two classes, only the positive one's."""
        outputs = range(len(base)) if self._positive is None else [self._positive]
        return [to_arrow(own) for at in outputs for own in (base[at].repeat(values.shape[2]), *values[:, at])]


def check_proba(header: Header) -> None:
    if header.target.levels is None:
        raise OptionError("A model of regression or ranking has no probabilities. Ask for its predictions alone.")
