"""--web.external-url and --web.route-prefix."""

import json

import pytest

from support import NOW, run_millrace, wait_until

EXTERNAL = "--web.external-url=https://example.com/outer/"


def redirect(server, path):
    reply = server.request("GET", path)
    return reply.headers["Location"] if reply.status == 302 else None


@pytest.mark.parametrize(
    "flags, prefix, page",
    [
        ([EXTERNAL], "/outer", "/outer/"),
        (["--web.route-prefix=a/b/"], "/a/b", "/a/b/"),
        ([EXTERNAL, "--web.route-prefix=/inner"], "/inner", "/outer/"),
    ],
)
def test_all_routes_move_under_the_prefix(start, tmp_path, flags, prefix, page):
    server = start(*flags, wait=False)
    wait_until(lambda: "ready;" in server.log())
    (tmp_path / "m.prom").write_text(f'm{{a="b"}} 1 {NOW}\n')
    url = f"--url={server.address}{prefix}/"
    assert run_millrace("import", url, tmp_path / "m.prom").returncode == 0
    values = server.request("GET", f"{prefix}/api/v1/label/a/values")
    assert json.loads(values.body)["data"] == ["b"]
    assert server.request("GET", f"{prefix}/-/ready").status == 200

    for outside in ("/-/ready", f"{prefix}x/-/ready", f"{prefix}-/ready"):
        reply = server.request("GET", outside)
        assert reply.status == 404 and b"--web.route-prefix" in reply.body
    assert redirect(server, f"{prefix}?q=up%7B%7D") == f"{page}?q=up%7B%7D"
    assert redirect(server, "/") == f"{prefix}/"


def test_a_proxy_may_strip_the_prefix_itself(start):
    server = start(EXTERNAL, "--web.route-prefix=/")
    assert redirect(server, "/") is None
    assert server.request("GET", "/outer/-/ready").status == 404
    assert "https://example.com/outer/api/v1/write" in server.log()
