"""Checks the relative links of Markdown files, with anchors made as GitHub makes them."""

import re
import urllib.parse


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    found = set()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.M):
        anchor = first = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{first}-{repeats}"
        found.add(anchor)
    return found


def broken_links(root, pages):
    """Returns "PAGE: LINK" for each link to a missing file or heading, or to outside `root`."""
    broken = []
    for page in pages:
        for link in re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`]*`", "", prose(page))):
            url = urllib.parse.urlsplit(link)
            if url.scheme:
                continue
            target = (page.parent / urllib.parse.unquote(url.path) if url.path else page).resolve()
            found = target.exists() and target.is_relative_to(root.resolve())
            if found and url.fragment:
                found = target.suffix == ".md" and url.fragment in anchors(target)
            if not found:
                broken.append(f"{page.relative_to(root)}: {link}")
    return broken
