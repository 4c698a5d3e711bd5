"""How a benchmark gives its results."""

import json

Row = dict[str, float]
Table = dict[str, Row]  # By contestant.


def print_table(table: Table) -> None:
    """A column for each contestant; then the same as one line of JSON."""
    print(" " * 36 + "".join(f"{column:>20}" for column in table))
    for name in dict.fromkeys(name for row in table.values() for name in row):
        cells = (f"{row[name]:,.3f}" if name in row else "-" for row in table.values())
        print(f"{name:36}" + "".join(f"{cell:>20}" for cell in cells))
    print(json.dumps(table), flush=True)
