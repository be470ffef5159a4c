"""Draw the matrix of docs/benchmarks.md: `python scripts/speed_chart.py > docs/speed.svg`."""

import math
import re
from pathlib import Path

COLOURS = {"Tree": "#2f855a", "Forest": "#3182ce", "Boosting": "#dd6b20"}
LEFT, TOP, OCTAVE, ROW, TICKS = 170, 44, 95, 19, (0.25, 0.5, 1, 2, 4, 8)


def across(ratio):
    return round(LEFT + OCTAVE * math.log2(ratio / TICKS[0]))


page = (Path(__file__).parents[1] / "docs" / "benchmarks.md").read_text()
table = page.partition("## The matrix")[2].partition("|---|---|---|---|\n")[2].partition("\n\n")[0]
rows = [line.strip("|").split("|") for line in table.splitlines()]
width, bottom = across(TICKS[-1]) + 30, TOP + ROW * len(rows)
print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 40}" style="font: 12px sans-serif">')
print(f'<rect width="{width}" height="{bottom + 40}" fill="white"/>')
for number, (name, colour) in enumerate(COLOURS.items()):
    print(f'<text x="{LEFT + 90 * number}" y="20" fill="{colour}">&#9679; {name}</text>')
for tick in TICKS:
    print(f'<path d="M{across(tick)},{TOP - 12}V{bottom}" stroke="{"#555" if tick in (1, 2) else "#ddd"}"/>')
    print(f'<text x="{across(tick)}" y="{bottom + 14}" text-anchor="middle">{tick}x</text>')
print(f'<text x="{across(1.4)}" y="{bottom + 32}" text-anchor="middle">Speed against the fastest peer</text>')
for number, (shape, *cells) in enumerate(rows):
    down = TOP + ROW * number
    print(f'<text x="{LEFT - 10}" y="{down + 4}" text-anchor="end">{shape.split(" (")[0].strip(" `")}</text>')
    for cell, colour in zip(cells, COLOURS.values(), strict=True):
        if found := re.search(r"([\d.]+)x", cell):
            print(f'<circle cx="{across(float(found[1]))}" cy="{down}" r="4.5" fill="{colour}" fill-opacity="0.8"/>')
print("</svg>")
