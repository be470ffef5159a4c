"""An evaluation and its model as one HTML page."""

from rainforest.model.describe import model_sections, summarise
from rainforest.model.evaluation import Evaluation
from rainforest.model.file import ModelFile
from rainforest.model.markup import panel, text
from rainforest.model.rules import list_rules

MOST_RULES = 2000
STYLE = """
:root { color-scheme: light dark }
body { max-width: 1100px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em; margin: 0 }
"""


def report_page(file: ModelFile, result: Evaluation) -> str:
    target, rules = text(file.header.target.name), list(list_rules(file, 0, None, MOST_RULES))
    top = f"<h1>Predicting {target}</h1><p>{text(summarise(file.header))}</p>{result.headline()}"
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>Predicting {target}</title><style>{STYLE}</style>
{panel(top, result.sections() + model_sections(file.header, 0, rules))}</html>
"""
