"""The Helm chart: what it renders, what it refuses, and real servers with its flags and files."""

import contextlib
import pathlib
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator

import pytest
import yaml

import s3
from harness import wire
from harness.servers import ROOT, Server, binary
from pods import CHART, Cluster, Manifest, Pod, helm, of_kind, render, selects
from secured import Authority, bearer
from support import HOUR, NOW, model, series, store, stored, wait_until

pytestmark = pytest.mark.slow

MANUAL = (ROOT / "docs/kubernetes.md").read_text()
TOPOLOGIES = {"single": 1, "pair": 2, "thanos": 3}
LEAST = {"image": {"repository": "example.com:5000/millrace"}, "auth": {"secretName": "tokens"}}
THANOS = {"topology": "thanos", "thanos": {"clients": [{"podSelector": {}}]}}
TOKENS = {key: f"the-token-of-the-key-{key}\n" for key in ("read", "write", "admin", "pay")}
SENT = series("flow", (NOW - HOUR, 1.0), (NOW, 2.0))

Install = Callable[..., Cluster]


def documented_values() -> Manifest:
    """All examples of values in the manual, together."""
    values: Manifest = {}
    for text in re.findall(r"```yaml\n# values.yaml\n(.*?)```", MANUAL, re.DOTALL):
        for key, value in yaml.safe_load(text).items():
            values[key] = values[key] | value if key in values else value
    return values


def token(key: str) -> dict[str, str]:
    return bearer(TOKENS[key].strip())


@pytest.fixture
def install(tmp_path: pathlib.Path) -> Iterator[Install]:
    """Makes the pods of these values, and starts none."""
    with contextlib.ExitStack() as stack:

        def install_one(**values: object) -> Cluster:
            cluster = Cluster(tmp_path, render(LEAST | values))
            stack.callback(cluster.close)
            cluster.secrets["tokens"] = TOKENS
            cluster.secrets["keys"] = {
                "AWS_ACCESS_KEY_ID": s3.ACCESS_KEY,
                "AWS_SECRET_ACCESS_KEY": s3.SECRET_KEY,
            }
            for node in cluster.nodes:
                node.headers = token("read")
            return cluster

        yield install_one


@pytest.fixture(scope="module")
def bucket(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Manifest]:
    with s3.s3_server(tmp_path_factory.mktemp("s3")) as endpoint:
        place = {"name": s3.BUCKET, "endpoint": endpoint, "region": s3.REGION}
        yield place | {"secretName": "keys", "cacheSize": "1GB", "config": {"insecure": True}}


def start_all(*pods: Pod) -> None:
    for pod in pods:
        pod.launch()
    for pod in pods:
        wait_until(lambda: pod.passes("readinessProbe"), 0.1)
        assert pod.passes("livenessProbe")


def write(node: Pod, *sent: wire.Series, key: str = "write") -> int:
    body = wire.compress(wire.write_v1(sent))
    return int(node.request("POST", "/api/v1/write", body, wire.V1_HEADERS | token(key)).status)


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_each_topology_lints_and_its_objects_fit_together(topology: str) -> None:
    values = documented_values() | {"topology": topology}
    linted = helm("lint", "--strict", values=values)
    assert linted.returncode == 0, linted.stdout + linted.stderr
    manifests = render(values, release="long")
    workloads = of_kind(manifests, "StatefulSet", "Deployment")
    assert workloads["long-millrace"]["spec"]["replicas"] == TOPOLOGIES[topology]

    def pod_of(selector: Manifest) -> Manifest:
        templates = (workload["spec"]["template"] for workload in workloads.values())
        [template] = [one for one in templates if selects(selector, one)]
        return dict(template["spec"])

    for workload in workloads.values():
        pod = pod_of(workload["spec"]["selector"]["matchLabels"])
        volumes = [volume["name"] for volume in pod["volumes"]]
        volumes += [c["metadata"]["name"] for c in workload["spec"].get("volumeClaimTemplates", [])]
        assert sorted(volumes) == sorted(m["name"] for m in pod["containers"][0]["volumeMounts"])
    services = of_kind(manifests, "Service").values()
    for service in services:
        ports = pod_of(service["spec"]["selector"])["containers"][0]["ports"]
        for port in service["spec"]["ports"]:
            assert any(port.get("targetPort", port["port"]) in one.values() for one in ports)

    budgets = of_kind(manifests, "PodDisruptionBudget").values()
    assert len(budgets) == (0 if topology == "single" else len(workloads))
    for budget in budgets:
        assert pod_of(budget["spec"]["selector"]["matchLabels"])
    policies = of_kind(manifests, "NetworkPolicy").values()
    assert len(policies) == (len(workloads) if topology == "thanos" else 0)
    for policy in policies:
        assert pod_of(policy["spec"]["podSelector"]["matchLabels"])

    # Each node is scraped once, ready or not.
    [monitor] = of_kind(manifests, "ServiceMonitor").values()
    [scraped] = [s for s in services if selects(monitor["spec"]["selector"]["matchLabels"], s)]
    assert scraped["spec"]["publishNotReadyAddresses"]
    assert scraped["metadata"]["labels"][monitor["spec"]["jobLabel"]] == "millrace"
    credentials = monitor["spec"]["endpoints"][0]["authorization"]["credentials"]
    assert credentials == {"name": values["auth"]["secretName"], "key": "read"}


def test_the_chart_has_the_version_of_the_server() -> None:
    said = subprocess.run([binary("millrace"), "--version"], capture_output=True, text=True).stdout
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] in said


def test_thanos_gets_the_flags_that_are_tested_and_only_it_reaches_grpc() -> None:
    manifests = render(LEAST | THANOS)
    script = (ROOT / "deploy/thanos/cluster").read_text().replace("'", "")
    templates = [one["spec"]["template"] for one in of_kind(manifests, "Deployment").values()]
    rendered = {flag for one in templates for flag in one["spec"]["containers"][0]["args"]}
    fixed = re.findall(r"^ +(--[^$\n]*?)(?: \\)?$", script, re.MULTILINE)
    assert len(fixed) > 5 and set(fixed) <= rendered

    rules = of_kind(manifests, "NetworkPolicy")["millrace"]["spec"]["ingress"]
    [grpc] = [rule for rule in rules if rule["ports"] != [{"port": 9201}]]
    assert [peer["podSelector"]["matchLabels"] for peer in grpc["from"]] == [
        one["spec"]["selector"]["matchLabels"]
        for _, one in sorted(of_kind(manifests, "Deployment").items(), reverse=True)
    ]


def test_a_change_of_the_files_restarts_the_nodes() -> None:
    def annotations(**values: object) -> Manifest:
        nodes = of_kind(render(LEAST | values), "StatefulSet")["millrace"]
        return dict(nodes["spec"]["template"]["metadata"]["annotations"])

    assert annotations() == annotations() != annotations(rules={"a.yml": {"groups": []}})


def test_one_value_does_not_undo_a_default_beside_it() -> None:
    def pod(**values: object) -> Manifest:
        nodes = of_kind(render(LEAST | {"topology": "pair"} | values), "StatefulSet")["millrace"]
        return dict(nodes["spec"]["template"]["spec"])

    zone = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}}
    assert pod(affinity=zone)["affinity"] == zone | pod()["affinity"] != zone
    assert pod(affinity={"podAntiAffinity": {}})["affinity"] == {"podAntiAffinity": {}}

    [container] = pod(
        resources={"limits": {"memory": "1Gi"}},
        retention={"size": "99GB"},
        extraArgs=["--log.format=logfmt"],
    )["containers"]
    assert "memory" not in container["resources"]["requests"], "Kubernetes then takes the limit"
    assert [flag for flag in container["args"] if "log.format" in flag] == ["--log.format=logfmt"]


def test_a_key_with_nothing_under_it_is_as_its_default() -> None:
    def rendered(nothing: Manifest | None) -> list[Manifest]:
        values = {
            "config": nothing,
            "rules": nothing,
            "auth": {"secretName": "tokens", "webConfig": nothing},
            "bucket": {"name": "b", "endpoint": "e", "config": nothing},
            "serviceMonitor": {"enabled": True, "labels": nothing},
        }
        return render(LEAST | values)

    assert rendered(None) == rendered({})


@pytest.mark.parametrize(
    "slip, named",
    [
        ("image: {}", "image.repository"),
        ("image: {repository: 'millrace:0.1.0'}", "repository"),
        ("auth: {}", "auth.secretName"),
        ("auth: {enabled: 'false'}", "enabled"),
        ("auth: {enabled: null}", "enabled"),
        ("auth: {enabled: false, secretName: tokens}", "auth.enabled is false"),
        ("auth: {secretName: a, webConfig: {tls_server_config: {}}}", "tls.secretName"),
        ("replicas: 2", "replicas"),
        ("topology: cluster", "topology"),
        ("retention: {tiem: 30d}", "tiem"),
        ("retention: {time: 30}", "time"),
        ("retention: {time: 12m}", "time"),
        ("retention: {size: 80Gi}", "size"),
        ("storage: {size: 100GB}", "size"),
        ("storage: {directory: ../tmp}", "directory"),
        ("resources: {limits: {memory: 4096m}}", "memory"),
        ("resources: {limits: {memory: null}}", "memory"),
        ("bucket: {name: b}", "bucket.endpoint"),
        ("bucket: {endpoint: e}", "bucket.name"),
        ("bucket: {name: b, endpoint: 'https://e'}", "endpoint"),
        ("bucket: {name: b, endpoint: e, config: {secret_key: k}}", "bucket.secretName"),
        ("rules: {groups: []}", "groups"),
        ("rules: {a.yml: path/to/a.yml}", "a.yml"),
        ("extraArgs: ['--query.timeout 5m']", "extraArgs"),
        ("extraArgs: [--storage.tsdb.path=/tmp]", "the chart sets"),
        ("extraArgs: [--web.route-prefix=/m]", "the chart sets"),
        ("extraArgs: [--peer.group=x]", "the chart sets"),
        ("topology: thanos", "thanos.clients"),
        ("retention: {size: 100GB}", "retention.size must be below"),
        ("{retention: {size: 950GB}, storage: {size: 1T}}", "retention.size must be below"),
        ("bucket: {name: b, endpoint: e, cacheSize: 1TB}", "bucket.cacheSize must be below"),
    ],
)
def test_a_slip_is_refused_by_name(slip: str, named: str) -> None:
    done = helm("template", values=LEAST | yaml.safe_load(slip))
    assert done.returncode == 1 and named in done.stderr, done.stderr


def test_each_token_has_only_its_permission(install: Install) -> None:
    documented = documented_values()
    [node] = install(
        auth=documented["auth"] | LEAST["auth"],
        retention=documented["retention"],
        config={"limits": {"series": 1_000_000}},
        extraArgs=["--web.external-url=https://example.com/millrace"],
    ).nodes
    start_all(node)
    assert [write(node, SENT, key=key) for key in ("read", "admin")] == [403, 403]
    assert write(node, SENT) == 204
    assert stored(node) == model(SENT)
    assert node.request("GET", "/metrics").status == 200
    assert node.request("POST", "/-/reload").status == 403
    assert node.request("POST", "/-/reload", headers=token("admin")).status == 200
    assert node.api("status/store")["data"]["retention"]["timeMs"] > 0
    node.headers = token("pay")
    assert stored(node) == {}
    node.headers = {}
    assert node.request("GET", "/api/v1/labels").status == 401


@pytest.mark.parametrize("directory", ["data", "."])
def test_the_volume_of_the_plain_manifests_opens(
    install: Install, server: Server, directory: str
) -> None:
    store(server, SENT)
    assert server.stop() == 0
    [node] = install(auth={"enabled": False}, storage={"directory": directory}).nodes
    shutil.copytree(server.data, node.home / "data" / directory)
    start_all(node)
    node.headers = {"Host": "millrace.metrics:9201"}
    assert stored(node) == model(SENT)


def test_the_documented_rules_run(install: Install) -> None:
    documented = documented_values()
    text = "groups: [{name: g, rules: [{alert: A, expr: vector(1), labels: {a: '{{ $value }}'}}]}]"
    rules = documented["rules"] | {"text.yml": text}
    [node] = install(rules=rules, config={"global": {"evaluation_interval": "1s"}}).nodes
    start_all(node)
    [alert] = wait_until(lambda: node.api("alerts")["data"]["alerts"], 0.1)
    assert alert["labels"] == {"alertname": "A", "a": "1"}
    assert len(node.api("rules")["data"]["groups"]) == len(rules)

    # Checked and not run, since it names an Alertmanager.
    files = of_kind(render(LEAST | {"config": documented["config"]}), "ConfigMap")["millrace"]
    (node.home / "documented.yml").write_text(files["data"]["millrace.yml"])
    subprocess.run([binary("millrace"), "check-config", node.home / "documented.yml"], check=True)


def test_a_node_goes_on_from_its_bucket_on_a_new_volume(install: Install, bucket: Manifest) -> None:
    [node] = install(bucket=bucket | {"prefix": "single"}).nodes
    start_all(node)
    assert write(node, SENT) == 204
    assert node.stop() == 0
    shutil.rmtree(node.home / "data")
    start_all(node)
    assert stored(node) == model(SENT)


def test_a_pair_repairs_itself_over_tls_with_a_bucket(
    install: Install, bucket: Manifest, ca: Authority
) -> None:
    cluster = install(topology="pair", tls={"secretName": "tls"}, bucket=bucket)
    cert, key = ca.issue("nodes", ",".join(f"IP:{node.host}" for node in cluster.nodes))
    files = {"tls.crt": cert, "tls.key": key, "ca.crt": ca.cert}
    cluster.secrets["tls"] = {name: path.read_text() for name, path in files.items()}
    cluster.context = ca.trust()
    first, second = cluster.nodes
    start_all(first, second)
    assert second.stop() == 0
    missed = series("missed", (NOW - HOUR, 1.0))
    assert write(first, missed) == 204
    start_all(second)
    wait_until(lambda: stored(second) == model(missed), 0.2)


def test_a_new_node_serves_no_reads_until_the_single_one_is_its_peer(install: Install) -> None:
    first, second = install(topology="pair").nodes
    [single] = of_kind(render(LEAST), "StatefulSet").values()
    paired, first.container = first.container, single["spec"]["template"]["spec"]["containers"][0]
    start_all(first)
    assert write(first, SENT) == 204
    second.launch()
    wait_until(lambda: "cannot repair from a peer" in second.log(), 0.1)
    assert not second.passes("readinessProbe")
    assert first.stop() == 0
    first.container = paired
    start_all(first)
    wait_until(lambda: second.passes("readinessProbe"), 0.1)
    assert stored(second) == model(SENT)


def test_three_nodes_become_ready_by_themselves(install: Install) -> None:
    nodes = install(**THANOS).nodes
    start_all(*nodes)
    assert [stored(node) for node in nodes] == [{}] * 3


def test_thanos_writes_to_all_three_and_reads_one_copy(install: Install) -> None:
    try:
        binary("thanos")
    except FileNotFoundError:
        pytest.skip("THANOS_BIN names no Thanos")
    cluster = install(**THANOS)
    start_all(*cluster.pods.values())
    router, query = cluster.pods["millrace-router"], cluster.pods["millrace-query"]
    router.port = router.ports["write"]
    body = wire.compress(wire.write_v1([SENT]))
    wait_until(
        lambda: router.request("POST", "/api/v1/receive", body, wire.V1_HEADERS).status == 200
    )
    wait_until(lambda: all(stored(node) for node in cluster.nodes), 0.2)

    def answer() -> list[str]:
        found = query.api("query", query="sum(flow)", time=NOW / 1000)
        return [one["value"][1] for one in found.get("data", {}).get("result", [])]

    assert wait_until(answer, 0.2) == ["2"]
