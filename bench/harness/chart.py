"""Draws a table as SVG: a panel of bars for each figure, in light and dark."""

from xml.sax.saxutils import escape

from .tables import Table, rounded

_PANEL_WIDTH, _LABEL_WIDTH, _LONGEST_BAR, _LINE = 420, 150, 200, 20
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600 }
.page { fill: #fff } .peer { fill: #9aa4af } .ours { fill: #0b7285 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .peer { fill: #59636e } .ours { fill: #3bc9db }
}
"""


def _panel(title: str, figures: dict[str, float], ours: str) -> list[str]:
    shapes = [f'<text class="title">{escape(title)}</text>']
    for line, (name, figure) in enumerate(figures.items(), 1):
        y, length = line * _LINE, max(1, round(figure / max(figures.values()) * _LONGEST_BAR))
        shapes += [
            f'<text y="{y}">{escape(name)}</text>',
            f'<rect class="{"ours" if name == ours else "peer"}" x="{_LABEL_WIDTH}" y="{y - 12}"'
            f' width="{length}" height="15"/>',
            f'<text x="{_LABEL_WIDTH + length + 6}" y="{y}">{rounded(figure)}</text>',
        ]
    return shapes


def draw_chart(table: Table) -> str:
    """The first column stands out. Each panel has a linear scale of its own, from zero."""
    ours = next(iter(table))
    panel_height = (len(table) + 2) * _LINE
    width, height = 2 * _PANEL_WIDTH + 20, (len(table[ours]) + 1) // 2 * panel_height + 10
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}">',
        f"<style>{_STYLE}</style>",
        f'<rect class="page" width="{width}" height="{height}"/>',
    ]
    for number, title in enumerate(table[ours]):
        x, y = 16 + number % 2 * _PANEL_WIDTH, 26 + number // 2 * panel_height
        figures = {name: row[title] for name, row in table.items() if title in row}
        shapes += [f'<g transform="translate({x} {y})">', *_panel(title, figures, ours), "</g>"]
    return "\n".join([*shapes, "</svg>\n"])
