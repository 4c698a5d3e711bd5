"""The links of the docs in the checkout. test_install.py checks them as installed."""

from harness.servers import ROOT
from links import broken_links

DOCS = sorted(ROOT.glob("docs/**/*.md"))


def test_every_link_leads_to_a_file_and_a_heading():
    pages = [*ROOT.glob("*.md"), *DOCS, *ROOT.glob("tests/**/*.md"), *ROOT.glob("deploy/**/*.md")]
    assert broken_links(ROOT, pages) == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in DOCS if f"]({page.relative_to(ROOT)})" not in readme] == []


def test_each_kind_of_broken_link_is_found(tmp_path):
    good = ["#a-b-flags", "#twice-1", "page.md#twice", ".", "https://example.com/gone"]
    bad = ["gone.md", "#gone", "page.md#twice-2", "#comment", ".."]
    page = tmp_path / "page.md"
    page.write_text(
        "# `A b [flags]`\n## Twice\n## Twice\n```sh\n# Comment\n```\n`x[5m](code)`\n"
        + "".join(f"[`text`]({link})\n" for link in good + bad)
    )
    assert broken_links(tmp_path, [page]) == [f"page.md: {link}" for link in bad]
