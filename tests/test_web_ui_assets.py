"""How the web UI's files are served. test_web_ui.py drives the UI itself."""

import base64
import gzip
import hashlib
import re

LICENSES = "/assets/third-party-licenses.txt"


def links(server):
    return re.findall(r'(?:src|href)="([^"#]+)"', server.request("GET", "/").body.decode())


def test_the_page_links_only_to_its_own_files_by_relative_paths(server):
    types = {link: server.request("GET", f"/{link}").headers for link in links(server)}
    assert {link: headers.get_content_type() for link, headers in types.items()} == {
        "assets/icon.svg": "image/svg+xml",
        "assets/page.js": "text/javascript",
        "assets/style.css": "text/css",
        "assets/third-party-licenses.txt": "text/plain",
    }


def test_the_policy_allows_one_inline_script_and_nothing_from_elsewhere(server):
    page = server.request("GET", "/")
    policy = page.headers["Content-Security-Policy"]
    rules = dict(rule.split(" ", 1) for rule in policy.split("; "))
    assert rules.pop("require-trusted-types-for") == "'script'"
    [script] = re.findall(b"<script>(.*)</script>", page.body)
    digest = base64.b64encode(hashlib.sha256(script).digest()).decode()
    assert rules.pop("script-src") == f"'self' 'sha256-{digest}'"
    assert rules["default-src"] == rules["frame-ancestors"] == "'none'"
    assert set(rules.values()) == {"'none'", "'self'"}


def test_each_file_is_gzipped_on_request_and_not_sent_twice(server):
    for path in ["/", *(f"/{link}" for link in links(server))]:
        plain = server.request("GET", path)
        packed = server.request("GET", path, headers={"Accept-Encoding": "br, gzip"})
        assert "Content-Encoding" not in plain.headers
        assert packed.headers["Content-Encoding"] == "gzip"
        assert gzip.decompress(packed.body) == plain.body

        tag = plain.headers["ETag"]
        again = server.request("GET", path, headers={"If-None-Match": f'"old", W/{tag}'})
        assert (again.status, again.headers["ETag"]) == (304, tag)
        assert "Content-Length" not in again.headers
        assert "Content-Length" not in again.headers
        other = server.request("GET", path, headers={"If-None-Match": packed.headers["ETag"]})
        assert (other.status, other.body) == (200, plain.body)


def test_other_names_are_not_found(server):
    for name in ("nothing.js", "index.html", "..", "../metrics", ""):
        assert server.request("GET", f"/assets/{name}").status == 404


def test_the_licences_are_those_of_what_is_bundled(server):
    text = server.request("GET", LICENSES).body.decode()
    bundled = set(re.findall(r"^(\S+) \S+ \(.+\), bundled in the page$", text, re.MULTILINE))
    assert {"uplot", "@prometheus-io/codemirror-promql", "@codemirror/view", "style-mod"} <= bundled
    assert not bundled & {"esbuild", "typescript", "@playwright/test"}
    assert "Permission is hereby granted" in text and "Apache License" in text


def test_a_link_to_the_graph_of_prometheus_leads_to_the_query_view(server):
    for query, view in (
        ("", ""),
        ("?g0.expr=a+%2B%0D%0A1&g0.tab=0", "?expr=a%20%2B%0D%0A1"),
        ("?g0.expr=up&g0.tab=1", "?expr=up&show=table"),
    ):
        reply = server.request("GET", f"/graph{query}")
        assert (reply.status, reply.headers["Location"]) == (302, f"./#/query{view}")
