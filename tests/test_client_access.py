"""The credentials, certificates and redirects of import, export and query."""

import contextlib
import http.server
import ssl
import threading

import pytest

from secured import AUTH, PASSWORD, TOKENS, basic, start_secured
from support import NOW, run_millrace, series, store, stored

VECTOR = b'{"status":"success","data":{"resultType":"vector","result":[]}}'


def file_flag(folder, flag, text):
    (folder / flag).write_text(text + "\n")
    return f"--{flag}={folder / flag}"


def failure(*arguments):
    result = run_millrace(*arguments)
    assert result.returncode != 0
    return result.stderr


def test_each_command_takes_each_kind_of_credential(start, ca, monkeypatch):
    cert, key = ca.issue("client")
    server = start_secured(start, ca.folder, {**ca.mutual_tls(), **AUTH})
    trusting = [f"--url=https://{server.address}", f"--tls.ca-file={ca.cert}"]
    known = [*trusting, f"--tls.cert-file={cert}", f"--tls.key-file={key}"]
    data = ca.folder / "m.prom"
    data.write_text("".join(f"m {i} {NOW - i}\n" for i in range(100_000)))
    token = file_flag(ca.folder, "bearer-token-file", TOKENS["write"])
    user = ["--username=alice", file_flag(ca.folder, "password-file", PASSWORD)]

    assert "certificate required" in failure("import", *trusting, token, data)
    assert "401" in failure("import", *known, data)
    assert "lacks the read right" in failure("export", *known, token, "--format=csv")
    assert "needs a user" in failure("query", *known, "m")

    assert run_millrace("import", *known, token, data).returncode == 0
    assert run_millrace("export", *known, *user, "--format=csv").stdout.count("\n") == 100_001
    count = ["query", *known, f"--time={NOW // 1000}", "count_over_time(m[1h])"]
    monkeypatch.setenv("MILLRACE_BEARER_TOKEN", TOKENS["read"])
    assert "100000" in run_millrace(*count).stdout
    assert "100000" in run_millrace(*count, *user).stdout
    assert 'lacks the read right"' in failure(*count, token)
    monkeypatch.setenv("MILLRACE_USERNAME", "alice")
    monkeypatch.setenv("MILLRACE_PASSWORD", PASSWORD)
    assert "not both" in failure(*count)
    monkeypatch.delenv("MILLRACE_BEARER_TOKEN")
    assert "100000" in run_millrace(*count).stdout


def test_the_source_of_a_copy_has_credentials_of_its_own(start, server, ca, monkeypatch):
    config = {**ca.tls(), **AUTH}
    source = start_secured(start, ca.folder, config, context=ca.trust(), headers=basic())
    store(source, series("m", (NOW, 1.0)))
    copy = ["import", f"--url=http://{server.address}", f"--from=https://{source.address}"]
    copy += [f"--start={NOW // 1000}", f"--resume-dir={ca.folder}"]
    trusting = [*copy, f"--from.tls.ca-file={ca.cert}"]
    assert "local issuer" in failure(*copy)
    assert "401" in failure(*trusting, file_flag(ca.folder, "bearer-token-file", TOKENS["read"]))
    monkeypatch.setenv("MILLRACE_FROM_BEARER_TOKEN", TOKENS["read"])
    assert run_millrace(*trusting).returncode == 0
    assert stored(server) == stored(source)


def test_the_server_must_prove_its_name(start, ca):
    server = start_secured(start, ca.folder, ca.tls("DNS:a.example.com"))
    query = ["query", f"--url=https://{server.address}", "1"]
    trusting = [*query, f"--tls.ca-file={ca.cert}"]
    assert "local issuer" in failure(*query, "--tls.server-name=a.example.com")
    assert "IP address mismatch" in failure(*trusting)
    assert "hostname mismatch" in failure(*trusting, "--tls.server-name=b.example.com")
    assert run_millrace(*trusting, "--tls.server-name=a.example.com").returncode == 0
    assert run_millrace(*query, "--tls.insecure-skip-verify").returncode == 0


def test_a_mistake_is_named_and_shows_no_secret(server, ca):
    url = f"--url=http://{server.address}"
    for cause, flags in {
        "may not hold a user name": [f"--url=http://alice:hunter2@{server.address}"],
        "--bearer-token-file: cannot read": [url, "--bearer-token-file=hunter2"],
        "one line": [url, file_flag(ca.folder, "bearer-token-file", "hunter2\nHost: a")],
        "MILLRACE_PASSWORD": [url, "--username=alice"],
        "begins with https://": [url, f"--tls.ca-file={ca.cert}"],
        "go together": [url, f"--tls.cert-file={ca.cert}"],
        "does not speak TLS": [f"--url=https://{server.address}"],
    }.items():
        said = failure("query", "1", *flags)
        assert cause in said and "hunter2" not in said


@contextlib.contextmanager
def web_server(ca, answer):
    """Answers with `answer(path)`: a status and headers. `seen` is what each client showed."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def reply(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            listener.seen.append((self.headers["Authorization"], bool(self.request.getpeercert())))
            status, headers = answer(self.path)
            self.send_response_only(status)
            for name, value in {**headers, "Content-Length": len(VECTOR)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(VECTOR)

        do_GET = do_POST = reply

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ca.cert)
    context.load_cert_chain(*ca.issue("server", "IP:127.0.0.1,DNS:localhost"))
    context.verify_mode = ssl.CERT_OPTIONAL
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.socket = context.wrap_socket(listener.socket, server_side=True)
        listener.seen, listener.url = [], f"https://127.0.0.1:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, args=(0.02,)).start()
        try:
            yield listener
        finally:
            listener.shutdown()


def test_credentials_follow_a_redirect_only_within_the_origin(ca):
    cert, key = ca.issue("client")
    flags = [f"--tls.ca-file={ca.cert}", f"--tls.cert-file={cert}", f"--tls.key-file={key}"]
    flags += ["--username=alice", file_flag(ca.folder, "password-file", PASSWORD)]

    def at_home(path):
        by_another_name = home.url.replace("127.0.0.1", "localhost")
        onward = {"/api/v1/query": "/moved", "/moved": f"{by_another_name}/again"}
        return 307, {"Location": onward.get(path, f"{other.url}/end")}

    with web_server(ca, lambda _: (200, {})) as other, web_server(ca, at_home) as home:
        assert run_millrace("query", f"--url={home.url}", *flags, "m").returncode == 0
    shown, nothing = (basic()["Authorization"], True), (None, False)
    assert (home.seen, other.seen) == ([shown, shown, nothing], [nothing])


@pytest.mark.parametrize(
    "command, status, location, cause",
    [
        (["query", "m"], 307, "http://127.0.0.1:{port}/", "has no TLS"),
        (["query", "m"], 302, "/login", "drop the request's body"),
        (["query", "m"], 308, "/round", "more than 10 times"),
        (["export", "--format=csv"], 302, "/login?key=hunter2", "the web page"),
    ],
)
def test_a_redirect_that_would_do_harm_is_an_error(ca, command, status, location, cause):
    def answer(path):
        if path.startswith("/login"):
            return 200, {"Content-Type": "text/html; charset=utf-8"}
        return status, {"Location": location.format(port=home.server_port)}

    with web_server(ca, answer) as home:
        said = failure(*command, f"--url={home.url}", f"--tls.ca-file={ca.cert}")
    assert cause in said and "hunter2" not in said
