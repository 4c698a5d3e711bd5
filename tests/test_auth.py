"""Users, tokens and browsers. src/api/route_permissions_test.cc walks the route table."""

import concurrent.futures
import contextlib
import os
import signal
import socket
import subprocess

import pytest

from harness import wire
from harness.servers import binary
from secured import AUTH, PASSWORD, TOKENS, USERS, Authority, basic, bearer
from secured import start_secured, status_on, write_web_config
from support import NOW, PATIENCE_S, model, own_metrics, run_millrace, series, store, stored
from support import wait_until
from test_peers import answer, as_yaml, job, scrape_times

SENT = series("m", (NOW, 1.0))
DELETE = "/api/v1/admin/tsdb/delete_series?match[]=m"


@pytest.fixture
def guarded(start, tmp_path):
    return start_secured(start, tmp_path, AUTH, "--log.level=debug", headers=basic())


def reload(server, folder, config):
    def reloads():
        return sum(server.log().count(f"{verb} the web config") for verb in ("reload", "reloaded"))

    before = reloads()
    write_web_config(folder, config)
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: reloads() > before)


def test_a_refused_request_changes_nothing_and_is_counted(guarded):
    store(guarded, SENT)
    refused = guarded.request("POST", DELETE, None, {"Authorization": ""})
    assert refused.status == 401 and refused.headers["WWW-Authenticate"].startswith("Basic ")
    assert guarded.request("POST", DELETE, None, basic(password="guess")).status == 401
    assert guarded.request("HEAD", "/api/v1/labels", None, bearer("guess")).status == 401
    weak = guarded.request("POST", "/api/v1/import", b"n 1 1\n", bearer(TOKENS["admin"]))
    assert (weak.status, weak.body) == (403, b'the token "admin" lacks the write permission\n')
    assert stored(guarded) == model(SENT)
    for cause, count in {"missing": 1, "wrong": 2, "lacks_right": 1, "cross_site": 0}.items():
        assert (
            own_metrics(guarded)[f'millrace_http_auth_failures_total{{cause="{cause}"}}'] == count
        )


def test_a_user_without_listed_rights_reads_and_writes_but_cannot_delete(start, tmp_path):
    server = start_secured(start, tmp_path, {"basic_auth_users": USERS}, headers=basic())
    store(server, SENT)
    refused = server.request("POST", DELETE)
    assert refused.status == 403 and b"lacks the admin permission" in refused.body
    assert stored(server) == model(SENT)


def test_no_secret_reaches_the_log_or_a_status_route(guarded):
    tries = [basic(PASSWORD, "alice"), basic(password="mistyped"), bearer(TOKENS["write"])]
    said = [guarded.request("GET", "/api/v1/labels", None, headers).body for headers in tries]
    for path in ("flags", "runtimeinfo", "buildinfo", "store", "queries"):
        said.append(guarded.request("GET", f"/api/v1/status/{path}").body)
    said.append(guarded.request("GET", "/metrics").body)
    text = b"".join(said).decode() + guarded.log()
    assert "web.yml" in text and "refused a request" in text
    encoded = [headers["Authorization"].split()[1] for headers in [*tries, basic()]]
    for secret in [PASSWORD, "mistyped", USERS["alice"], *TOKENS.values(), *encoded]:
        assert secret not in text


def test_a_reload_revokes_at_once_and_a_bad_file_keeps_the_old(guarded, tmp_path):
    (tmp_path / "token").write_bytes(b"a-new-token-from-a-file\r\n")
    renewed = {"bearer_tokens": {"new": {"token_file": "token", "rights": ["read"]}}}
    tries = [basic(), bearer(TOKENS["read"]), bearer("a-new-token-from-a-file")]
    with contextlib.closing(guarded.connect()) as connection:

        def statuses():
            return [status_on(connection, headers=headers) for headers in tries]

        assert statuses() == [200, 200, 401]
        reload(guarded, tmp_path, {**renewed, "basic_auth_user": {}})
        assert statuses() == [200, 200, 401] and "the old one stays" in guarded.log()
        reload(guarded, tmp_path, renewed)
        assert statuses() == [401, 401, 200]
        reload(guarded, tmp_path, {})
        assert statuses() == [503, 503, 503] and status_on(connection) == 503
        assert status_on(connection, "/-/ready") == 200
        reload(guarded, tmp_path, AUTH)
        assert statuses() == [200, 200, 401]


def test_revoking_the_last_token_gives_a_certificate_no_rights(start, tmp_path):
    ca = Authority(tmp_path)
    tls = ca.mutual_tls()
    server = start_secured(start, tmp_path, {**tls, **AUTH}, context=ca.trust(ca.issue("client")))
    assert server.request("POST", DELETE).status == 401
    for config in (tls, {**tls, "rate_limit": {"interval": "1ms", "burst": 100}}):
        reload(server, tmp_path, config)
        assert server.request("POST", DELETE).status == 503
    reload(server, tmp_path, {**tls, **AUTH})
    assert server.request("POST", DELETE, None, basic()).status == 204


def test_a_password_that_is_being_checked_holds_up_no_known_client(start, tmp_path):
    # A check at this cost takes hours, so the server is killed in the end.
    users = {**USERS, "slow": USERS["alice"].replace("$04$", "$28$")}
    server = start_secured(start, tmp_path, {"basic_auth_users": users}, headers=basic())
    store(server, SENT)
    with contextlib.closing(server.connect()) as waiting:
        began = server.cpu_seconds()
        waiting.request("GET", "/api/v1/labels", headers=basic("slow"))
        wait_until(lambda: server.cpu_seconds() > began + 0.1)
        for _ in range(20):  # On each I/O thread.
            store(server, SENT)
        server.kill()


def test_many_first_requests_at_once_are_all_let_in(guarded):
    with concurrent.futures.ThreadPoolExecutor(30) as pool:
        assert set(pool.map(lambda _: guarded.write([SENT]).status, range(60))) == {204}


@pytest.mark.parametrize("path", [DELETE, "/api/v1/import", "/api/v1/write"])
def test_a_page_of_another_site_cannot_post(start, path):
    server = start("--web.external-url=https://metrics.example.com")
    store(server, SENT)

    def is_refused(**headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return server.request("POST", path, b"n 1 1\n", named).status == 403

    assert is_refused(Origin="https://example.com")
    assert is_refused(Origin="null", Host="null")
    assert is_refused(Origin="http://127.0.0.1:1")
    assert is_refused(Origin="http://metrics.example.com")
    assert is_refused(Sec_Fetch_Site="same-site")
    assert is_refused(Sec_Fetch_Site="cross-site", Origin=f"http://{server.address}")
    rebound = f"example.com:{server.port}"
    assert is_refused(Origin=f"http://{rebound}", Host=rebound, Sec_Fetch_Site="same-origin")
    assert stored(server) == model(SENT)

    assert not is_refused()
    assert not is_refused(Origin=f"http://{server.address}")
    assert not is_refused(Origin="https://metrics.example.com")
    assert not is_refused(Origin="http://localhost:8080", Sec_Fetch_Site="same-origin")


def test_an_open_server_on_loopback_is_read_only_by_its_own_names(start):
    server = start("--web.external-url=https://metrics.example.com", "--web.allowed-host=*.corp")
    other = {"Host": f"other.example:{server.port}"}
    reads = ["/api/v1/labels", "/api/v1/export?match[]=m", "/federate", "/metrics", "/"]
    for path in [*reads, "/api/v1/admin/tsdb/snapshots"]:
        reply = server.request("GET", path, None, other)
        assert reply.status == 403 and b"--web.external-url" in reply.body, path
    assert server.request("POST", "/api/v1/read", b"", other).status == 403

    def status_at(host):
        return server.request("GET", "/api/v1/labels", None, {"Host": host}).status

    own = ["localhost", "LocalHost.:1", "a.localhost", "10.0.0.7:9201", "[::1]:9201", "a.corp"]
    for host in [*own, socket.gethostname(), "host.docker.internal:1", "metrics.example.com"]:
        assert status_at(host) == 200, host
    for host in ("localhost.other.example", "127.0.0.1.other.example", "otherlocalhost"):
        assert status_at(host) == 403, host

    body = wire.compress(wire.write_v1([SENT]))
    assert server.request("POST", "/api/v1/write", body, {**wire.V1_HEADERS, **other}).status == 204
    assert server.request("POST", "/api/v1/import", b"n 1\n", other).status == 200
    assert server.request("GET", "/-/ready", None, other).status == 200


def test_a_protected_server_is_read_by_any_name(guarded):
    assert guarded.request("GET", "/api/v1/labels", None, {"Host": "other.example"}).status == 200


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# Managed by a template\n---\n",
        "{}",
        "tls_server_config:\n",
        "basic_auth_users:\n",
        "rate_limit: {interval: 1s, burst: 9}\nbearer_tokens: {}\n",
    ],
)
def test_what_a_failed_template_leaves_starts_no_server(tmp_path, text):
    (tmp_path / "web.yml").write_text(text)
    flags = [f"--storage.tsdb.path={tmp_path}/data", "--web.listen-address=127.0.0.1:0"]
    result = run_millrace("serve", *flags, f"--web.config.file={tmp_path}/web.yml")
    assert result.returncode == 1 and "--web.config.file" in result.stderr
    assert "listening" not in result.stderr


@pytest.mark.parametrize(
    "flags",
    [
        ["--web.config.file="],
        ["--web.config.file", ""],
        ["--web.config.file=", "--web.enable-admin-api"],
        ["--web.cors.origin=", "--web.config.file=web.yml"],
        ["--enable-feature", "--web.config.file=web.yml"],
    ],
)
def test_a_flag_that_lost_its_value_starts_no_server(tmp_path, flags):
    usual = [f"--storage.tsdb.path={tmp_path}", "--web.listen-address=127.0.0.1:0"]
    result = run_millrace("serve", *usual, *flags)
    assert result.returncode == 2 and flags[0].rstrip("=") in result.stderr


def test_an_emptied_file_leaves_an_open_server_its_settings(start, tmp_path):
    headers = {"X-Frame-Options": "deny"}
    server = start_secured(start, tmp_path, {"http_server_config": {"headers": headers}})
    reload(server, tmp_path, {})
    assert "the file sets nothing" in server.log()
    assert server.request("GET", "/-/ready").headers["X-Frame-Options"] == "deny"


def test_configured_headers_are_on_every_reply_and_the_rate_is_limited(start, tmp_path):
    config = {
        "http_server_config": {"headers": {"Strict-Transport-Security": "max-age=60"}},
        "rate_limit": {"interval": "1h", "burst": 2},
    }
    server = start_secured(start, tmp_path, config)
    paths = ["/api/v1/labels", "/nothing", "/api/v1/labels", "/-/ready"]
    replies = [server.request("GET", path) for path in paths]
    assert [reply.status for reply in replies] == [200, 404, 503, 200]
    assert {reply.headers["Strict-Transport-Security"] for reply in replies} == {"max-age=60"}


@pytest.mark.parametrize(
    "host, config, warns",
    [("0.0.0.0", {}, True), ("0.0.0.0", AUTH, False), ("127.0.0.1", {}, False)],
)
def test_listening_beyond_loopback_with_no_auth_is_warned_of(tmp_path, host, config, warns):
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    isolated = ["unshare", *user, "--net"]  # A network with no other member.
    if subprocess.run([*isolated, "true"]).returncode != 0:
        pytest.skip("needs user namespaces")
    command = [
        *(isolated if host != "127.0.0.1" else []),
        binary("millrace"),
        "serve",
        f"--web.listen-address={host}:0",
        *([f"--web.config.file={write_web_config(tmp_path, config)}"] if config else []),
    ]
    log = tmp_path / "log"
    with log.open("w") as output, subprocess.Popen(command, stderr=output, cwd=tmp_path) as server:
        try:
            wait_until(lambda: "ready;" in log.read_text())
        finally:
            server.terminate()
    assert ("beyond loopback with no authentication" in log.read_text()) == warns


def test_curl_gets_in_with_a_certificate_and_a_password_or_a_token(start, tmp_path):
    ca = Authority(tmp_path)
    cert, key = ca.issue("curl")
    server = start_secured(start, tmp_path, {**ca.mutual_tls(), **AUTH})

    def curl(route, *options):
        command = ["curl", "-sS", "--noproxy", "*", "-w", "%{http_code}", "--cacert", ca.cert]
        command += [*options, f"https://{server.address}/api/v1/{route}"]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S).stdout

    known = ["--cert", cert, "--key", key]
    upload = ["--oauth2-bearer", TOKENS["write"], "--data-binary", f"m 1 {NOW}\n"]
    assert curl("import?format=prometheus", *upload) == "000"
    assert curl("import?format=prometheus", *known, *upload).endswith("200")
    assert curl("labels", *known).endswith("401")
    assert curl("labels", *known, "--anyauth", "-u", f"alice:{PASSWORD}").endswith(
        '["__name__"]}200'
    )


@pytest.mark.slow
def test_prometheus_writes_and_reads_over_tls_with_credentials(start, tmp_path):
    ca = Authority(tmp_path)
    cert, key = ca.issue("prometheus")
    config = {**ca.mutual_tls(), **AUTH}
    server = start_secured(start, tmp_path, config, context=ca.trust((cert, key)), headers=basic())
    tls = {"tls_config": {"ca_file": str(ca.cert), "cert_file": str(cert), "key_file": str(key)}}
    api = f"https://{server.address}/api/v1"
    scrape = job(
        "self", server.address, scheme="https", authorization={"credentials": TOKENS["read"]}, **tls
    )
    write = {
        "url": f"{api}/write",
        "authorization": {"credentials": TOKENS["write"]},
        "queue_config": {"batch_send_deadline": "100ms", "max_shards": 1},
    }
    read = {
        "url": f"{api}/read",
        "read_recent": True,
        "basic_auth": {"username": "alice", "password": PASSWORD},
    }
    writer = start(
        kind="prometheus", config=as_yaml(scrape_configs=[scrape], remote_write=[{**write, **tls}])
    )
    reader = start(kind="prometheus", config=as_yaml(remote_read=[{**read, **tls}]))

    wait_until(lambda: len(scrape_times(server, "self")) >= 3)
    at = scrape_times(server, "self")[-2] / 1000
    expected = answer(writer, "millrace_http_connections_total[1m]", at)
    assert expected and answer(reader, "millrace_http_connections_total[1m]", at) == expected
