"""The `bash` blocks of docs/guide.md, run in order against real Millrace and Prometheus servers.

Each machine is a directory. A block changes only in its absolute paths, its port and its scrape
interval, and guide_machine.sh stands in for systemd.
"""

import json
import os
import re
import shutil
import socket
import ssl
import subprocess
import urllib.error
import urllib.request

import pytest

from harness.servers import ROOT, binary, free_port
from s3 import ACCESS_KEY, BUCKET, REGION, SECRET_KEY, s3_server
from support import wait_until

pytestmark = pytest.mark.slow

GUIDE = (ROOT / "docs/guide.md").read_text()


def scripts(page, heading):
    section = re.search(rf"^## {heading}.*?(?=^## |\Z)", page, re.M | re.S)[0]
    return re.findall(r"^```bash\n(.*?)^```", section, re.M | re.S)


class Machine:
    def __init__(self, root, port, settings):
        self.root, self.port, self.home = root, port, root / "root"
        for directory in ("root", "bin", "etc/systemd/system", "etc/default"):
            (root / directory).mkdir(parents=True)
        (root / "bin/millrace").symlink_to(binary("millrace"))
        self.environment = {
            "PATH": f"{root}/bin:{os.environ['PATH']}",
            "HOME": str(self.home),
            "MACHINE": str(root),
            **settings,
        }

    def localize(self, text):
        text = re.sub(r"(?<![\w.])/(etc|var|usr/share)/", rf"{self.root}\g<0>", text)
        text = text.replace("=:9201", "=127.0.0.1:9201").replace(":9201", f":{self.port}")
        return text.replace("scrape_interval: 15s", "scrape_interval: 1s")

    def run(self, script):
        script = f"source {ROOT}/tests/guide_machine.sh\n{self.localize(script)}"
        command = ["bash", "-euo", "pipefail", "-c", script]
        return subprocess.check_output(command, env=self.environment, cwd=self.home, text=True)

    def install_millrace(self):
        """Does what the package does."""
        shutil.copytree(ROOT / "deploy/debian/etc", self.root / "etc", dirs_exist_ok=True)
        unit = (ROOT / "deploy/systemd/millrace.service.in").read_text()
        unit = self.localize(unit).replace("@bin_dir@", f"{self.root}/bin")
        (self.root / "etc/systemd/system/millrace.service").write_text(unit)
        (self.root / "var/lib").mkdir(parents=True)
        defaults = self.root / "etc/default/millrace"
        flags = defaults.read_text().replace('ARGS="', 'ARGS="--web.listen-address=:9201 ')
        defaults.write_text(self.localize(flags))
        self.run("systemctl restart millrace")

    def install_prometheus(self):
        """Returns the URL that it will have."""
        address = f"127.0.0.1:{free_port()}"
        (self.root / "etc/prometheus").mkdir()
        (self.root / "etc/systemd/system/prometheus.service").write_text(
            f"ExecStart={binary('prometheus')} --web.listen-address={address}"
            f" --config.file={self.root}/etc/prometheus/prometheus.yml"
            f" --storage.tsdb.path={self.root}/metrics\n"
        )
        return f"http://{address}"


@pytest.fixture
def machine(tmp_path):
    """Makes machines, and stops their services at the end."""
    port, made = free_port(), []
    with socket.create_server(("127.0.0.1", 0)) as alertmanager:
        settings = {
            "HOST": "localhost",
            "URL": f"https://localhost:{port}",
            "ALERTMANAGER": f"127.0.0.1:{alertmanager.getsockname()[1]}",
            "DEST": f"s3://{BUCKET}/millrace",
        }

        def make(name, **more):
            made.append(Machine(tmp_path / name, port, settings | more))
            return made[-1]

        yield make
        for one in reversed(made):
            for pid in one.root.glob("*.pid"):
                one.run(f"systemctl stop {pid.stem}")
                print(pid.with_suffix(".log").read_text()[-3000:])


def get(url, headers=None, context=None):
    request = urllib.request.Request(url, headers=headers or {})
    with urllib.request.urlopen(request, context=context) as reply:
        return json.load(reply)["data"]


def as_grafana(machine):
    """Returns a function that calls the API with only what the provisioned data source holds."""
    text = (machine.root / "etc/grafana/provisioning/datasources/millrace.yaml").read_text()

    def field(name):
        return re.search(rf"\b{name}: ([^,\n]+)", text)[1]

    headers = {field("httpHeaderName1"): field("httpHeaderValue1")}
    context = ssl.create_default_context(cadata=json.loads(field("tlsCACert")))
    return lambda path: get(f"{field('url')}/api/v1/{path}", headers, context)


def test_the_guide_works_as_written(machine, start, tmp_path):
    steps = [scripts(GUIDE, rf"{number}\.") for number in range(1, 8)]
    assert sum(map(len, steps)) == GUIDE.count("```bash")
    (ready,), secure, (send, check), (provision,), (preview, retain), back_up, (alert,) = steps

    store = machine("millrace")
    store.install_millrace()
    for script in (ready, *secure):
        store.run(script)
    settings = store.root / "etc/millrace"
    for secret in (*settings.glob("*.token"), settings / "server.key", settings / "admin.curl"):
        assert secret.stat().st_mode & 0o077 == 0
    trust = ssl.create_default_context(cafile=settings / "ca.crt")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        get(f"{store.environment['URL']}/api/v1/labels", context=trust)

    pair = {}
    for replica in "ab":
        one = machine(replica, REPLICA=replica)
        pair[one.install_prometheus()] = one
        for file in (
            settings / "ca.crt",
            settings / "prometheus.token",
            ROOT / "deploy/alerts.yml",
        ):
            shutil.copy(file, one.home)
        one.run(send)

    grafana = machine("grafana")
    (grafana.root / "etc/grafana/provisioning/datasources").mkdir(parents=True)
    for file in ("ca.crt", "grafana.token"):
        shutil.copy(settings / file, grafana.home)
    grafana.run(provision)
    ask = as_grafana(grafana)
    wait_until(lambda: len(ask("query?query=up==1&dedup=false")["result"]) == 2, pause_s=0.5)
    *stored, count = store.run(check).splitlines()
    assert [json.loads(series)["prometheus_replica"] for series in stored] == ["a", "b"]
    assert count == "1"

    assert store.run(preview) == "0\n"
    store.run(retain)
    two_years_ms = 2 * 365 * 86_400_000
    assert ask("status/store")["retention"] == {"timeMs": two_years_ms, "bytes": 0, "rules": 1}

    with s3_server(tmp_path / "s3") as address:
        (settings / "backup.env").write_text(
            f"AWS_ENDPOINT_URL=http://{address}\nAWS_REGION={REGION}\n"
            f"AWS_ACCESS_KEY_ID={ACCESS_KEY}\nAWS_SECRET_ACCESS_KEY={SECRET_KEY}\n"
        )
        for script in back_up:
            store.run(script)
    restored = start(data=store.home / "restore-test")
    assert len(restored.api("query", query="up", dedup="false")["data"]["result"]) == 2

    def alerts_of(url):
        groups = get(f"{url}/api/v1/rules")["groups"]
        return {rule["name"] for group in groups for rule in group["rules"]}

    shipped = set(re.findall(r"alert: (\w+)", (ROOT / "deploy/alerts.yml").read_text()))
    for url, one in pair.items():
        one.run(alert)
        wait_until(lambda: alerts_of(url) == shipped)
