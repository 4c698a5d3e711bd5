"""How a benchmark gives its results, and how they stand in a page of the docs."""

import json
import math
import re
import statistics

Row = dict[str, float]  # By the name of the figure.
Table = dict[str, Row]  # By contestant, or whatever else heads a column.

_COMPARISON = "Against the better peer"


def print_table(table: Table) -> None:
    """As Markdown; then as one line of JSON, for bench/all."""
    print(to_markdown(table))
    print(json.dumps(table), flush=True)


def median_row(runs: list[Row]) -> Row:
    return {name: statistics.median(row[name] for row in runs if name in row) for name in runs[0]}


def medians(runs: dict[str, list[Row]]) -> Table:
    return {title: median_row(rows) for title, rows in runs.items()}


def rounded(figure: float, digits: int = 3) -> str:
    """To that many significant digits, but whole numbers keep all of theirs."""
    if figure == int(figure):
        return f"{figure:,.0f}"
    return f"{figure:,.{max(0, digits - 1 - math.floor(math.log10(abs(figure))))}f}"


def _figure(cell: str) -> float:
    return float(cell.replace(",", ""))


def comparison(ours: float, peers: list[float]) -> str:
    """Lower is better. A loss is bold."""
    best = min(peers, default=ours)
    if ours == best:
        return ""
    if max(ours, best) < 1.05 * min(ours, best):
        return "About the same"
    if ours < best:
        return f"{rounded(best / ours, 2)} times less" if ours else ""
    return f"**{rounded(ours / best, 2)} times more**" if best else "**more**"


def to_markdown(table: Table) -> str:
    """If the first of several columns is Millrace's, a last one compares it with the others."""
    ours = next(iter(table.values()))
    compared = len(table) > 1 and next(iter(table)).lower() == "millrace"
    lines = [["", *table, *[_COMPARISON] * compared]]
    lines.append(["---", *["--:"] * len(table), *["---"] * compared])
    for name in dict.fromkeys(name for row in table.values() for name in row):
        lines.append([name, *(rounded(r[name]) if name in r else "" for r in table.values())])
        if compared:
            # As shown, so that a table that is read back gives the same ratios.
            shown = [_figure(cell) for cell in lines[-1][1:] if cell]
            lines[-1].append(comparison(shown[0], shown[1:]) if name in ours else "")
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _marked(page: str, mark: str) -> re.Match[str]:
    found = re.search(rf"^<!-- {re.escape(mark)} -->\n((?:\|.*\n)*)", page, re.MULTILINE)
    if not found:
        raise LookupError(f"the page has no line <!-- {mark} -->")
    return found


def with_markdown(page: str, mark: str, markdown: str) -> str:
    """The page with another table below its line `<!-- mark -->`."""
    begin, end = _marked(page, mark).span(1)
    return page[:begin] + markdown + "\n" + page[end:]


def table_in(page: str, mark: str) -> Table:
    """Reads back what `to_markdown` wrote, as rounded there. Empty until it is measured."""
    if not (markdown := _marked(page, mark)[1]):
        return {}
    titles, _, *lines = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.splitlines()
    )
    return {
        title: {cells[0]: _figure(cells[at]) for cells in lines if cells[at]}
        for at, title in enumerate(titles)
        if title not in ("", _COMPARISON)
    }
