"""Print rainforest/keywords.py from the declarations: `python scripts/keywords.py > rainforest/keywords.py`."""

from rainforest.options import DATA_OPTIONS, DECLARATIONS, ONLY_TO_TRAIN, READING_OPTIONS, WORK_OPTIONS

TYPES = {
    "integer": ["int"],
    "flag": ["bool"],
    "size": ["str", "int"],
    "folder": ["str", "PathLike[str]"],
    "weights": ['Literal["balanced"]', "Mapping[Any, float]"],
    "choice": [],
    **{kind: ["float"] for kind in ("number", "rows", "share", "portion")},
    **{kind: ["str"] for kind in ("column", "delimiter", "encoding")},
    **{kind: ["Collection[str]"] for kind in ("columns", "texts", "names")},
    **{kind: ["Any"] for kind in ("label", "scheduler", "holdout")},
}
FITTING = [name for name in DECLARATIONS if name not in (*READING_OPTIONS, *ONLY_TO_TRAIN)]
CLASSES = {
    "WorkOptions(TypedDict": WORK_OPTIONS,
    "ReadingOptions(WorkOptions": DATA_OPTIONS,
    "FittingOptions(ReadingOptions": FITTING,
    "TrainOptions(FittingOptions": ONLY_TO_TRAIN,
    "JudgingOptions(FittingOptions": ("fold_column", "validation", "metric"),
}
declarations = DECLARATIONS | {"fold_column": DECLARATIONS["weight"]}

print('''\
"""The options as types, for editors and type checkers. Made by scripts/keywords.py from options.py."""

from collections.abc import Collection, Mapping
from os import PathLike
from typing import Any, Literal, TypedDict''')
for heading, names in CLASSES.items():
    print(f"\n\nclass {heading}, total=False):")
    for name in names:
        choices = ", ".join("'\"'" if own == '"' else f'"{own}"' for own in declarations[name].choices)
        types = [f"Literal[{choices}]"] * bool(choices) + TYPES[declarations[name].kind]
        print(f"    {name}: {' | '.join(types + ['None'] * (types != ['Any']))}")
