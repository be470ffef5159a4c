"""The report's charts, as SVG. Text must come escaped."""

from collections.abc import Mapping, Sequence

COLOURS = ("#2f855a", "#3182ce", "#dd6b20", "#805ad5", "#d53f8c", "#b7791f", "#319795", "#e53e3e", "#718096", "#84cc16")
LEFT, TOP, HEIGHT, BELOW = 52, 8, 240, 42  # in pixels
LEGEND_WIDTH = 130


def roc(curves: Mapping[str, Sequence[Sequence[float]]]) -> str:
    marks = [f'<path class="axis" d="M0,{HEIGHT}L{HEIGHT},0" stroke-dasharray="4"/>']
    for number, (name, points) in enumerate(curves.items()):
        line = " ".join(f"{x * HEIGHT:.1f},{(1 - y) * HEIGHT:.1f}" for x, y in points)
        marks.append(f'<polyline points="{line}" fill="none" stroke="{COLOURS[number]}" stroke-width="2"/>')
        legend = f'x="{HEIGHT + 10}" y="{12 + 17 * number}" style="fill: {COLOURS[number]}"'
        marks.append(f"<text {legend}>{name}</text>")
    ticks = "0", "0.5", "1"
    legend_width = LEGEND_WIDTH if len(curves) > 1 else LEGEND_WIDTH // 2
    return _chart(marks, HEIGHT, legend_width, ("false positive rate", ticks), ("true positive rate", ticks))


def histogram(bins: Sequence[Sequence[float]], title: str) -> str:
    """Of bins [from, to, rows], which lie around 0."""
    width, most = 400, max(rows for _, _, rows in bins) or 1
    step = width / len(bins)
    marks = [
        f'<rect x="{at * step:.1f}" y="{HEIGHT * (1 - rows / most):.1f}" width="{step - 1:.1f}" '
        f'height="{HEIGHT * rows / most:.1f}" fill="{COLOURS[0]}"/>'
        for at, (_, _, rows) in enumerate(bins)
    ]
    across = f"{bins[0][0]:.4g}", "0", f"{bins[-1][1]:.4g}"
    return _chart(
        marks, width, 35, (title, across), ("rows", ("0", "", f"{most:.3g}" if most >= 1e5 else f"{most:.0f}"))
    )


def _chart(
    marks: list[str], width: int, right: int, across: tuple[str, Sequence[str]], up: tuple[str, Sequence[str]]
) -> str:
    """An axis is its title and three ticks."""
    labels = [f'<text x="{at * width / 2}" y="{HEIGHT + 16}">{tick}</text>' for at, tick in enumerate(across[1])]
    labels += [
        f'<text x="-6" y="{HEIGHT * (1 - at / 2) + 4}" text-anchor="end">{tick}</text>' for at, tick in enumerate(up[1])
    ]
    labels.append(f'<text x="{width / 2}" y="{HEIGHT + 34}">{across[0]}</text>')
    labels.append(f'<text transform="rotate(-90)" x="{-HEIGHT / 2}" y="-36">{up[0]}</text>')
    size = f'width="{LEFT + width + right}" height="{TOP + HEIGHT + BELOW}"'
    return (
        f'<svg role="img" aria-label="{up[0]} by {across[0]}" {size}><g transform="translate({LEFT},{TOP})">'
        f'<rect class="axis" width="{width}" height="{HEIGHT}"/>{"".join(marks)}'
        f'<g text-anchor="middle">{"".join(labels)}</g></g></svg>'
    )
