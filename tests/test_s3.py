"""Backups to a real S3 server: through faults, with each source of credentials, and over TLS."""

import collections
import json
import random
import re
import shutil
import signal
import subprocess
import threading
import urllib.parse

import pytest

from harness.servers import ROOT, binary
from s3 import ACCESS_KEY, BUCKET, SECRET_KEY, bucket_file, loopback_server, s3_error, s3_server
from support import DAY, NOW, admin, blocks, model, run_millrace, series, store, stored

SAMPLES = [series("old", (NOW - 100 * DAY, 1.0)), series("new", (NOW, 2.0))]
EXPIRY = "2999-01-01T00:00:00Z"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as address:
        yield address


@pytest.fixture(autouse=True)
def no_profile(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))


def backup_flags(server):
    return f"--url=http://{server.address}", f"--storage.tsdb.path={server.data}"


def succeed(*arguments):
    result = run_millrace(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def store_over_5_mib(server):
    """In one block. Labels are quicker to store than samples."""
    noise = random.Random(1)
    for _ in range(8):
        store(
            server, *(series("big", (NOW, 1.0), id=noise.randbytes(900).hex()) for _ in range(800))
        )


def restores_the_same_blocks(place, server, folder):
    succeed("restore", place, f"--storage.tsdb.path={folder}")
    [ours], [theirs] = blocks(folder), blocks(server.data)
    return ours.stat().st_size > 5 << 20 and ours.read_bytes() == theirs.read_bytes()


def test_each_kind_of_request_outlasts_each_fault(s3, server, tmp_path):
    store_over_5_mib(server)
    tries = collections.Counter()

    def answer(exchange):
        kind = exchange.command, re.sub(r"uploadId=[^&]*", "uploadId", exchange.path)
        tries[kind] += 1
        is_completion = kind[0] == "POST" and "uploadId" in kind[1]
        if tries[kind] == 1:
            if is_completion:
                return exchange.reply(200, b"  \n" + s3_error("InternalError"))
            return exchange.reply(503, s3_error("SlowDown"))
        if tries[kind] == 2 and is_completion:
            return exchange.reply(200, b"  \n")
        status, body, headers = exchange.forward(s3)
        if tries[kind] != 2 + is_completion:
            return exchange.reply(status, body, headers)
        # It has taken effect, but its reply is lost.
        exchange.reply(status, body, headers, len(body) // 2) if body else exchange.hang_up()

    with loopback_server(answer) as proxy:
        place = bucket_file(tmp_path, proxy.address, "faults", part_size=5 << 20)
        assert "Sent 1 blocks" in succeed("backup", place, *backup_flags(server))
        assert restores_the_same_blocks(place, server, tmp_path / "restored")
    assert sum(request.startswith("POST") and "uploadId" in request for request in proxy.seen) >= 4


def test_a_completion_that_keeps_failing_behind_a_200_is_no_backup(s3, server, tmp_path):
    store_over_5_mib(server)

    def answer(exchange):
        if exchange.command == "POST" and "uploadId" in exchange.path:
            return exchange.reply(200, s3_error("InternalError"))
        exchange.reply(*exchange.forward(s3))

    with loopback_server(answer) as proxy:
        place = bucket_file(tmp_path, proxy.address, "unfinished", part_size=5 << 20, max_retries=1)
        failed = run_millrace("backup", place, *backup_flags(server))
        assert failed.returncode == 1 and "InternalError" in failed.stderr
        assert re.match(r"DELETE .*\.block\?uploadId=", proxy.seen[-1])
        assert "no finished backup" in run_millrace("restore", place, "--list").stderr


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_backup_leaves_no_snapshot_and_goes_on(s3, start, server, tmp_path, stop):
    store(server, *SAMPLES)
    arrived, released = threading.Event(), threading.Event()

    def answer(exchange):
        if exchange.command == "PUT" and "/generations/" in exchange.path and not arrived.is_set():
            arrived.set()
            released.wait()
            return exchange.hang_up()
        exchange.reply(*exchange.forward(s3))

    with loopback_server(answer) as proxy:
        place = bucket_file(tmp_path, proxy.address, stop.name)
        process = subprocess.Popen([binary("millrace"), "backup", place, *backup_flags(server)])
        assert arrived.wait(60)
        assert "another backup" in run_millrace("backup", place, *backup_flags(server)).stderr
        process.send_signal(stop)
        assert process.wait() == (1 if stop == signal.SIGTERM else -stop)
        released.set()
        assert len(admin(server, "GET", "snapshots")[1]["data"]) == (stop == signal.SIGKILL)

        assert "Sent 0 blocks" in succeed("backup", place, *backup_flags(server))
        assert admin(server, "GET", "snapshots")[1]["data"] == []
        assert any("uploads=" in request for request in proxy.seen)
        succeed("restore", place, f"--storage.tsdb.path={tmp_path}/restored")
    assert stored(start(data=tmp_path / "restored")) == model(*SAMPLES)


@pytest.mark.parametrize(
    "status, body, headers, cause",
    [
        (200, b"<html>Log in", [("Content-Type", "text/html")], "is not S3"),
        (404, b"no such page", [], "check the endpoint"),
        (307, b"", [("Location", "/elsewhere")], "check the endpoint"),
        (301, s3_error("PermanentRedirect"), [("x-amz-bucket-region", "eu-2")], "region eu-2"),
        (200, b"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>", [], "short"),
        (403, s3_error("InvalidToken", "the-token is bad"), [], "<secret> is bad"),
    ],
)
def test_a_wrong_answer_is_named_and_not_retried(tmp_path, status, body, headers, cause):
    with loopback_server(lambda exchange: exchange.reply(status, body, headers)) as endpoint:
        place = bucket_file(tmp_path, endpoint.address, "", session_token="the-token")
        result = run_millrace("restore", place, "--list")
    assert result.returncode == 1 and cause in result.stderr
    assert set(collections.Counter(endpoint.seen).values()) == {1}


def answer_for_roles(exchange):
    keys = {"AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET_KEY, "Expiration": EXPIRY}
    request = f"{exchange.command} {exchange.path}"
    roles = "GET /latest/meta-data/iam/security-credentials/"
    has_session = exchange.headers["X-aws-ec2-metadata-token"] == "session"
    form = dict(urllib.parse.parse_qsl(exchange.body.decode()))
    if request == "POST /" and form["WebIdentityToken"] == "a+token" and form["RoleArn"] == "arn:r":
        xml = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
        action = form["Action"]
        for name in ("Credentials", f"{action}Result", f"{action}Response"):
            xml = f"<{name}>{xml}</{name}>"
        exchange.reply(200, xml.encode())
    elif request == "GET /keys?id=1" and exchange.headers["Authorization"] == "a+token":
        exchange.reply(200, json.dumps(keys).encode())
    elif request == "PUT /latest/api/token":
        exchange.reply(200, b"session")
    elif has_session and request in (roles, f"{roles}store"):
        exchange.reply(200, b"store\n" if request == roles else json.dumps(keys).encode())
    else:
        exchange.reply(403, b"secret details")


SOURCES = {
    "environment": f"AWS_ACCESS_KEY_ID={ACCESS_KEY} AWS_SECRET_ACCESS_KEY={SECRET_KEY}",
    "profile": "AWS_PROFILE=work",
    "web": "AWS_ENDPOINT_URL_STS={mock} AWS_WEB_IDENTITY_TOKEN_FILE={token} AWS_ROLE_ARN=arn:r",
    "container": "AWS_CONTAINER_CREDENTIALS_FULL_URI={mock}/keys?id=1"
    " AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE={token}",
    "instance": "AWS_EC2_METADATA_SERVICE_ENDPOINT={mock}",
}


@pytest.mark.parametrize("source", SOURCES)
def test_each_source_of_credentials(s3, server, tmp_path, monkeypatch, source):
    (tmp_path / "token").write_text("a+token\n")
    (tmp_path / ".aws").mkdir()
    profile = f"[work]\naws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\n"
    (tmp_path / ".aws/credentials").write_text(profile)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://{s3}")
    place = f"s3://{BUCKET}/{source}"

    with loopback_server(answer_for_roles) as mock:
        settings = SOURCES[source].format(mock=f"http://{mock.address}", token=tmp_path / "token")
        for setting in settings.split():
            monkeypatch.setenv(*setting.split("=", 1))
        succeed("backup", place, *backup_flags(server))
        assert len(mock.seen) == {"web": 1, "container": 1, "instance": 3}.get(source, 0)
        if "{token}" in SOURCES[source]:
            (tmp_path / "token").write_text("revoked")
            said = run_millrace("restore", place, "--list").stderr
            assert f"at {mock.address}: it answered 403\n" in said


def test_temporary_keys_are_signed_and_replaced_when_they_have_expired(tmp_path, monkeypatch):
    def answer(exchange):
        if exchange.path == "/keys":
            keys = {"AccessKeyId": "a", "SecretAccessKey": "b", "Expiration": EXPIRY}
            return exchange.reply(200, json.dumps({**keys, "Token": str(len(mock.seen))}).encode())
        assert ";x-amz-security-token," in exchange.headers["Authorization"]
        if exchange.headers["x-amz-security-token"] == "1":
            return exchange.reply(400, s3_error("ExpiredToken"))
        exchange.reply(200, b"<ListBucketResult/>")

    with loopback_server(answer) as mock:
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"http://{mock.address}/keys")
        place = bucket_file(tmp_path, mock.address, "", access_key="", secret_key="")
        assert "no finished backup" in run_millrace("restore", place, "--list").stderr
    assert mock.seen.count("GET /keys") == 2


@pytest.mark.slow
def test_tls_and_a_key_of_the_customer(server, ca, tmp_path, monkeypatch):
    (tmp_path / "s3/certs").mkdir(parents=True)
    for made, name in zip(ca.issue("s3"), ("public.crt", "private.key")):
        shutil.copy(made, tmp_path / "s3/certs" / name)
    (tmp_path / "sse.key").write_bytes(bytes(range(32)))
    secure = {"insecure": False, "http_config": {"tls_config": {"ca_file": str(ca.cert)}}}
    encrypted = {"sse_config": {"type": "SSE-C", "encryption_key": str(tmp_path / "sse.key")}}
    store_over_5_mib(server)

    with s3_server(tmp_path / "s3", ca.trust()) as address:
        place = bucket_file(tmp_path, address, "", part_size=5 << 20, **secure, **encrypted)
        succeed("backup", place, *backup_flags(server))
        assert restores_the_same_blocks(place, server, tmp_path / "restored")
        for settings, cause in ((secure, "Encryption"), ({"insecure": False}, "certificate")):
            place = bucket_file(tmp_path, address, "", **settings)
            assert cause in run_millrace("restore", place, "--verify-only").stderr
        place = bucket_file(tmp_path, address, "", insecure=False, **encrypted)
        monkeypatch.setenv("AWS_CA_BUNDLE", str(ca.cert))
        succeed("restore", place, "--verify-only")
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "missing.pem"))
        assert "AWS_CA_BUNDLE" in run_millrace("restore", place, "--list").stderr


def test_the_file_of_the_docs_is_read(s3, server, tmp_path):
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/object-storage.md").read_text(), re.S)[1]
    values = {"bucket": BUCKET, "access_key": ACCESS_KEY, "secret_key": SECRET_KEY, "region": '""'}
    for name, value in {**values, "endpoint": f"{s3}\n  insecure: true"}.items():
        text, count = re.subn(rf"\b{name}: .*", f"{name}: {value}", text)
        assert count == 1
    (tmp_path / "bucket.yml").write_text(text)
    succeed("backup", f"--objstore.config-file={tmp_path}/bucket.yml", *backup_flags(server))
