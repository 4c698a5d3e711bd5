"""The tables and the chart that bench/all writes into the docs."""

import re
import runpy
from xml.etree import ElementTree

from harness.chart import draw_chart
from harness.servers import ROOT
from harness.tables import comparison, medians, table_in, to_markdown, with_markdown

TABLE = {
    "Millrace": {"CPU": 171.26, "Restart": 900, "Lost": 0, "Read <1>": 0.14812},
    "One": {"CPU": 5406.4, "Restart": 10_000, "Lost": 0},
    "Other": {"CPU": 1961.0, "Restart": 180, "Lost": 46},
}


def test_a_row_is_compared_with_the_better_peer_and_a_loss_is_bold():
    assert to_markdown(TABLE).splitlines()[2:] == [
        "| CPU | 171 | 5,406 | 1,961 | 11 times less |",
        "| Restart | 900 | 10,000 | 180 | **5 times more** |",
        "| Lost | 0 | 0 | 46 |  |",
        "| Read <1> | 0.148 |  |  |  |",
    ]


def test_a_ratio_that_rounds_to_one_is_no_win_and_no_loss():
    assert [comparison(ours, [100]) for ours in (94, 96, 104, 106)] == [
        "1.1 times less",
        "About the same",
        "About the same",
        "**1.1 times more**",
    ]


def test_each_figure_is_the_median_of_its_own_runs():
    runs = [{"CPU": 1, "Read": 9}, {"CPU": 50, "Read": 7}, {"CPU": 2, "Read": 8}]
    assert medians({"Millrace": runs}) == {"Millrace": {"CPU": 2, "Read": 8}}


def test_only_the_marked_table_is_replaced_and_it_reads_back():
    page = "<!-- a -->\n| old |\n\nText.\n\n<!-- b -->\n| kept |\n"
    page = with_markdown(page, "a", to_markdown(TABLE))
    assert "old" not in page and page.endswith("|\n\nText.\n\n<!-- b -->\n| kept |\n")
    assert table_in(page, "a")["One"] == {"CPU": 5406, "Restart": 10_000, "Lost": 0}


def test_bars_are_in_proportion_and_titles_stay_text():
    cpu, *_, read = ElementTree.fromstring(draw_chart(TABLE)).findall("{*}g")
    assert [bar.get("width") for bar in cpu.findall("{*}rect")] == ["6", "200", "73"]
    assert read[0].text == "Read <1>"


def test_the_readme_and_the_chart_agree_with_the_page_which_has_a_place_for_every_table():
    bench = runpy.run_path(str(ROOT / "bench/all"))
    page = bench["PAGE"].read_text()
    assert set(re.findall("<!-- (.+) -->", page)) == {"machine", *bench["TABLES"]}
    assert table_in(bench["README"].read_text(), "headlines") == bench["headlines"](page)
    assert bench["CHART"].read_text() == draw_chart(bench["headlines"](page))


def test_a_table_that_is_read_back_gives_the_same_ratio():
    markdown = to_markdown({"Millrace": {"Restart": 931.4}, "Peer": {"Restart": 326.6}})
    assert markdown.endswith("| 931 | 327 | **2.8 times more** |")
    assert to_markdown(table_in(f"<!-- a -->\n{markdown}\n", "a")) == markdown
