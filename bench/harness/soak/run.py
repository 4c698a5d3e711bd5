"""The soak's jobs: senders, a reader, an operator, and the kills."""

import collections
import random
import sys
import threading
import time
import traceback
from collections.abc import Callable

from .. import wire
from . import checks, load, rules
from .load import GENERATION_SLOTS, SHUFFLED_SLOTS, TENANTS, Delete, Stream
from .nodes import OPERATOR, Client, Fault, Node

# The peer is sent the writes of the other tenants. This one's reach it only by repair, so that it
# cannot make up for the newest writes that the server has lost.
UNSHARED_TENANT = TENANTS[0]
CALM = (0.3, 0.85)  # The part of the run without a kill.
WORK = {
    "Flushes": "millrace_flush_duration_seconds_count",
    "Compactions": "millrace_compaction_duration_seconds_count",
    "Uploaded, bytes": "millrace_objstore_uploaded_bytes_total",
}


class Run:
    def __init__(
        self, server: Node, peer: Node, receiver: rules.Receiver, seconds: int, scale: float
    ) -> None:
        self.server, self.peer, self.receiver = server, peer, receiver
        self.slots = range(-(-seconds // SHUFFLED_SLOTS) * SHUFFLED_SLOTS)
        self.calm = range(*(int(share * len(self.slots)) for share in CALM))
        self.origin = int(time.time()) + 1
        self.streams = load.streams(self.origin * 1000, scale)
        # For each node and tenant, the seconds whose requests were all acknowledged.
        self.sent = {(node, t): 0 for node in (server, peer) for t in TENANTS}
        del self.sent[peer, UNSHARED_TENANT]
        self.counts: collections.Counter[str] = collections.Counter()
        self.usage: dict[Node, list[dict[str, float]]] = {server: [], peer: []}
        self.faults: list[str] = []
        self._deleting = threading.Lock()  # During a delete, either answer is right.
        self._given_up = threading.Event()

    def now(self) -> float:
        return time.time() - self.origin

    def say(self, text: str) -> None:
        print(f"{self.now():6.0f} s  {text}", file=sys.stderr, flush=True)

    def attempt(self, check: Callable[..., object], *arguments: object) -> None:
        """Notes a fault, and goes on."""
        try:
            check(*arguments)
        except Fault as fault:
            self.faults.append(str(fault))
            self.say(f"FAULT: {fault}")

    def go(self, seed: int) -> bool:
        """Returns whether each job came to its end. If not, some may still be running."""
        jobs: list[tuple[Callable[..., None], tuple[object, ...]]] = [
            *((self._send, sender) for sender in self.sent),
            (self._read, (random.Random(f"read {seed}"),)),
            (self._operate, (random.Random(f"operate {seed}"),)),
            (self._disturb, (random.Random(f"kill {seed}"),)),
        ]
        threads = [threading.Thread(target=self._work, args=job, daemon=True) for job in jobs]
        for thread in threads:
            thread.start()
        try:
            while any(thread.is_alive() for thread in threads):
                if self._given_up.wait(0.5):
                    break
            return not self._given_up.is_set()
        finally:
            self._given_up.set()
            threads[-1].join(10)  # It must not start a node after the caller has killed them.

    def _work(self, job: Callable[..., None], arguments: tuple[object, ...]) -> None:
        try:
            job(*arguments)
        except Exception:
            if not self._given_up.is_set():
                self.faults.append(traceback.format_exc())
            self._given_up.set()

    def _until(self, second: float) -> bool:
        """Sleeps, and returns whether the run goes on then."""
        return second < len(self.slots) and not self._given_up.wait(max(0, second - self.now()))

    def _acknowledged(self, tenant: str) -> int:
        """The server has all slots before this one."""
        return self.sent[self.server, tenant] // SHUFFLED_SLOTS * SHUFFLED_SLOTS

    def _send(self, node: Node, tenant: str) -> None:
        client = Client(node, tenant)
        for second in self.slots:
            if not self._until(second):
                return
            for stream in self.streams:
                if stream.tenant == tenant and (refusal := client.call(*stream.request(second))):
                    raise Fault(f"the {node.name} took only a part of {stream}: {refusal!r}")
            self.sent[node, tenant] = second + 1

    def _read(self, chance: random.Random) -> None:
        clients = {tenant: Client(self.server, tenant) for tenant in TENANTS}
        summed = [stream for stream in self.streams if stream.kind.metric in rules.SUMMED]
        while self._until(self.now() + 1):
            stream, panel = chance.choice(self.streams), chance.choice(summed)
            if not (end := min(map(self._acknowledged, TENANTS))):
                continue
            start = chance.choice([chance.randrange(end), max(0, end - 20)])
            slots, client = range(start, min(end, start + 20)), clients[stream.tenant]
            with self._deleting:
                self.attempt(checks.check_samples, client, stream, slots)
            self.attempt(checks.check_exemplars, client, stream, slots)
            query = (stream.time(slots.start), stream.time(slots.stop), stream.matchers())
            client.call("/api/v1/read", wire.read_request([query], True), wire.READ_HEADERS)
            steps = range(max(0, end - 300) // 10 * 10, end, 10)
            self.attempt(checks.check_query, clients[panel.tenant], panel, steps)
            self.counts["Reads and queries"] += 3

    def _operate(self, chance: random.Random) -> None:
        client = Client(self.server, OPERATOR)
        while self._until(self.now() + chance.uniform(0.5, 1.5) * min(60, len(self.slots) / 8)):
            self.counts["Reloads"] += 1
            for node in (self.server, self.peer):
                rules.configure(node, self.receiver, self.counts["Reloads"])
                Client(node, OPERATOR).call("/-/reload", b"")
            # A sender that is behind would write the samples again.
            if generations := min(self.sent.values()) // GENERATION_SLOTS:
                self._delete(client, chance, chance.randrange(generations))
                if self.counts["Deletes"] % 5 == 0:
                    client.admin("clean_tombstones")

    def _delete(self, client: Client, chance: random.Random, generation: int) -> None:
        """A generation of churning series, or as long a piece of one other series."""
        metrics = ("soak_churn", "soak_noise", "soak_old", "soak_histogram")
        stream = chance.choice([one for one in self.streams if one.kind.metric in metrics])
        slots = range(generation * GENERATION_SLOTS, (generation + 1) * GENERATION_SLOTS)
        if stream.kind.metric == "soak_churn":
            delete, label, span = Delete(slots, None), f'generation="{generation}"', {}
        else:
            delete = Delete(slots, chance.randrange(stream.size))
            label = f'number="{delete.number}"'
            span = {"start": stream.time(slots[0]) / 1000, "end": stream.time(slots[-1]) / 1000}
        selector = f'{stream.kind.metric}{{tenant_id="{stream.tenant}",{label}}}'
        with self._deleting:
            client.admin("delete_series", **{"match[]": selector}, **span)
            stream.deletes.append(delete)
        self.counts["Deletes"] += 1

    def _disturb(self, chance: random.Random) -> None:
        pause = min(60, len(self.slots) / 10)
        for begin, end in ((0, self.calm.start), (self.calm.stop, len(self.slots))):
            moment = float(begin)
            while (moment := moment + chance.uniform(0.2, 1.8) * pause) < end:
                if not self._until(moment):
                    return
                victims = [[self.server], [self.server], [self.peer], [self.server, self.peer]]
                self._kill(chance.choice(victims), chance)
            if not begin:
                self._watch()

    def _kill(self, victims: list[Node], chance: random.Random) -> None:
        self.say(f"killing the {' and the '.join(node.name for node in victims)}")
        for node in victims:
            node.expect_running()
            node.kill()
            self.counts[f"Kills of the {node.name}"] += 1
        sent = {tenant: self.sent[self.server, tenant] for tenant in TENANTS}
        for node in victims:
            time.sleep(chance.uniform(0, 5))
            while chance.random() < 0.4:
                node.launch()
                time.sleep(chance.uniform(0, 0.7) ** 2)
                node.expect_running()
                node.kill()
                self.counts["Further kills, within half a second of a start"] += 1
            if self._given_up.is_set():
                return
            node.start()
            if node is self.server:  # If the peer was killed too, it has repaired nothing yet.
                self._check_after_kill(sent)

    def _check_after_kill(self, sent: dict[str, int]) -> None:
        with self._deleting:
            for stream in self.streams:
                client, end = Client(self.server, stream.tenant), sent[stream.tenant]
                if stream.kind.metric == "soak_late":
                    end -= end % SHUFFLED_SLOTS
                for slots in (
                    range(max(0, end - 40), end),
                    *(d.slots for d in stream.deletes[-1:]),
                ):
                    self.attempt(checks.check_samples, client, stream, slots)

    def _watch(self) -> None:
        client = Client(self.server, OPERATOR)
        self._until(self.calm.start)
        self.calm = range(int(self.now()), self.calm.stop)
        self.say("no kills for now")
        before = client.own_metrics()
        for second in self.calm:
            if not self._until(second):
                return
            for node, usage in self.usage.items():
                node.expect_running()
                usage.append(node.usage())
            if second % 60 == 0:
                self.say(", ".join(f"{n.name} {use[-1]}" for n, use in self.usage.items()))
        after = client.own_metrics()
        for title, metric in WORK.items():
            self.counts[f"Without kills: {title.lower()}"] = int(after[metric] - before[metric])

    def check_all_samples(self, node: Node) -> int:
        def of(stream: Stream) -> int:
            client = Client(node, stream.tenant)
            checks.check_exemplars(client, stream, self.slots)
            return checks.check_samples(client, stream, self.slots)

        return sum(map(of, self.streams))

    def check_all_sums(self, node: Node) -> int:
        return sum(rules.check_sums(Client(node, s.tenant), s, self.slots) for s in self.streams)
