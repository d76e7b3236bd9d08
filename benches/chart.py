"""The headline figures as an SVG of paired bars."""

from xml.sax.saxutils import escape

from benches.bars import Verdict
from benches.results import OURS, THEIRS, UNITS, number

# The page's background is unknown, so there is none, and each colour reads on white and on black.
INK, BLUE, GREY = "#757e89", "#2f81f7", "#959da7"
WIDTH, BARS_LEFT, BAR_LENGTH_MAX = 800, 250, 320
BAR_HEIGHT, ROW_HEIGHT = 13, 42
FONT = "system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif"


def text(x: float, y: float, words: str, colour: str = INK, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}" {style}>{escape(words)}</text>'


def box(x: float, y: float, length: float, colour: str) -> str:
    size = f'width="{length:.1f}" height="{BAR_HEIGHT}" rx="2"'
    return f'<rect x="{x:.0f}" y="{y:.0f}" {size} fill="{colour}"/>'


def pair(top: float, verdict: Verdict) -> list[str]:
    """Each pair has a scale of its own, on which the longer bar is full."""
    assert verdict.theirs
    ours, theirs = verdict.ours.value, verdict.theirs.value
    middle, unit = top + BAR_HEIGHT + 6, UNITS[verdict.bar.figure]
    shapes = [text(0, middle, verdict.bar.work)]
    for y, value, fill, ink in [(top, ours, BLUE, BLUE), (top + BAR_HEIGHT + 2, theirs, GREY, INK)]:
        length = max(2, BAR_LENGTH_MAX * value / max(ours, theirs))
        label = f"{number(value)} {unit}"
        shapes.append(box(BARS_LEFT, y, length, fill))
        shapes.append(text(BARS_LEFT + length + 6, y + 11, label, ink, 'font-size="12"'))
    bold = 'text-anchor="end" font-size="16" font-weight="600"'
    return [*shapes, text(WIDTH, middle, verdict.ratio, BLUE, bold)]


def draw(verdicts: list[Verdict]) -> str:
    shapes, top = [], 20
    for x, name, colour in [(BARS_LEFT, OURS, BLUE), (BARS_LEFT + 100, THEIRS, GREY)]:
        shapes += [box(x, top - 11, BAR_HEIGHT, colour), text(x + 19, top, name)]
    for more_is_better, title in [
        (True, "Speed: longer is better"),
        (False, "Cost: shorter is better"),
    ]:
        section = [each for each in verdicts if each.bar.more_is_better == more_is_better]
        if not section:
            continue
        shapes.append(text(0, top, title, style='font-weight="600"'))
        shapes.append(f'<path d="M0 {top + 9.5}H{WIDTH}" stroke="{INK}" stroke-opacity="0.35"/>')
        top += 22
        for verdict in section:
            shapes += pair(top, verdict)
            top += ROW_HEIGHT
        top += 22
    width, height = WIDTH + 16, top - 24
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
            f' viewBox="-8 0 {width} {height}" font-family="{FONT}" font-size="13.5" role="img">',
            f"<title>{OURS} beside {THEIRS}</title>",
            *shapes,
            "</svg>\n",
        ]
    )
