"""Twenty hosts send through two Collectors while parts of the path fail. Then the stores are asked what they hold."""

import json
import random
import signal
import time
from contextlib import ExitStack

from fleet import audit
from fleet.hosts import RealHost, ReplayedHost, gateway_settings
from fleet.servers import Collector, Jaeger, LoadBalancer, Prometheus
from hermes_observability.grafana.alerts import STALLED_SECONDS
from hermes_observability.journal.database import Journal, data_directory
from hermes_observability.journal.totals import Total
from hermes_observability.metrics.encoding import encode
from hermes_observability.metrics.snapshot import Snapshot, take_snapshot
from hermes_observability.model.metrics import READ_AT
from support.forwarder import Forwarder
from support.replay import recorded
from support.sandbox import wait_until

REAL, REPLAYED = 3, 17
OUTAGE_SECONDS = 60
ALERT_SECONDS = 180  # rules are evaluated once a minute


def say(text):
    print(time.strftime("%H:%M:%S"), text, flush=True)


class Fleet:
    """The servers and the hosts. `stack` ends them."""

    def __init__(self, stack, folder, credentials):
        enter, self._stack, self.credentials = stack.enter_context, stack, credentials
        self.jaeger, self.prometheus = enter(Jaeger()), enter(Prometheus())
        self._link, self._written_before = enter(Forwarder(self.jaeger.ports["grpc"])), 0
        self.collectors = [enter(Collector(self._link.port, self.prometheus, credentials)) for _ in range(2)]
        self.urls = {
            protocol: f"https://127.0.0.1:{enter(LoadBalancer([c.ports[protocol] for c in self.collectors])).port}"
            for protocol in ("http", "grpc")
        }
        self.real = [RealHost(f"real-{n}", stack, *self._settings(n)) for n in range(REAL)]
        self.replayed = [ReplayedHost(f"host-{n}", folder / f"host-{n}", *self._settings(n)) for n in range(REPLAYED)]
        self.hosts = [*self.real, *self.replayed]
        for host in self.hosts:
            stack.callback(host.stop)

    def _settings(self, number):
        protocol = "grpc" if number % 3 == 2 else "http"
        settings, variables = gateway_settings(self.urls[protocol], self.credentials)
        settings["destinations"]["gateway"]["protocol"] = protocol
        return settings, variables

    def stop_jaeger(self):
        """Its link is cut first, so that its count of written spans is final."""
        self._link.close()
        time.sleep(2)
        self._written_before = self.written()
        self.jaeger.stop()

    def start_jaeger(self):
        self.jaeger.start()
        self._link = self._stack.enter_context(Forwarder(self.jaeger.ports["grpc"], listen=self._link.port))

    def written(self):
        return self._written_before + self.jaeger.written()

    def report_in_the_past(self, host):
        """Seven hours of a host's heartbeat, ending so long ago that its silence is about to raise the alert."""
        with Journal(data_directory(host.home)) as journal:
            now = take_snapshot(journal, "default")
        identity, resource = {**now.identity, "host": host.name}, {**now.resource, "host.name": host.name}
        last = int(time.time()) - STALLED_SECONDS + 30
        with self.credentials.client() as client:
            for at in range(last - 7 * 3600, last + 1, 300):
                then = Snapshot(now.start_ns, at * 10**9, identity, resource, [Total(READ_AT, {}, 0, at)])
                client.post(f"{self.urls['http']}/v1/metrics", content=encode(then, {}, 0)).raise_for_status()

    def alert(self, name, host, firing):
        """Whether it came to that state in time. Each rule must have been evaluated since Prometheus started."""

        def reached():
            (rule,) = (rule for rule in self.prometheus.rules() if rule["name"] == name)
            return rule["health"] == "ok" and ((name, host.name) in self.prometheus.firing()) == firing

        try:
            return wait_until(lambda: time.sleep(1) or reached(), name, ALERT_SECONDS)
        except TimeoutError:
            return False


def run(folder, credentials):
    """The figures, and whether each check passed."""
    with ExitStack() as stack:
        fleet = Fleet(stack, folder, credentials)
        passed = _disturb(fleet)
        figures, more = _count(fleet)
        return figures, passed | more


def _disturb(fleet):
    silent, late, *others = fleet.replayed
    late.late = STALLED_SECONDS - 20  # so that the minute's outage takes its backlog past the alert's age
    fleet.report_in_the_past(silent)
    say(f"Starting {len(fleet.hosts) - 1} hosts. One more has been silent for a quarter of an hour.")
    for host in fleet.hosts:
        if host is not silent:
            host.start()
    wait_until(lambda: time.sleep(1) or all(host.promised() for host in (late, *others)), "the first turns")

    for collector in fleet.collectors:
        say("Killing a Collector and three senders.")
        collector.stop(signal.SIGKILL)
        _kill_senders(others)
        collector.start()
        time.sleep(10)
    fleet.real[0].kill_in_a_turn()

    say(f"Stopping Jaeger for {OUTAGE_SECONDS} s or more, and killing three senders.")
    fleet.stop_jaeger()
    until = time.monotonic() + OUTAGE_SECONDS
    _kill_senders(others)
    passed = {"the alert for a backlog fires": fleet.alert("HermesExportStalled", late, True)}
    passed["the alert for a silent host fires"] = fleet.alert("HermesMetricsSilent", silent, True)
    time.sleep(max(0, until - time.monotonic()))
    fleet.start_jaeger()
    silent.start()
    say("Jaeger and the silent host are back.")
    passed["the alert for a backlog clears"] = fleet.alert("HermesExportStalled", late, False)
    passed["the alert for a silent host clears"] = fleet.alert("HermesMetricsSilent", silent, False)
    passed["every rule can be evaluated"] = all(rule["health"] == "ok" for rule in fleet.prometheus.rules())

    say(f"Killing Prometheus, for {OUTAGE_SECONDS} s. The hosts stop meanwhile.")
    fleet.prometheus.stop(signal.SIGKILL)
    until = time.monotonic() + OUTAGE_SECONDS
    time.sleep(15)
    for host in fleet.hosts:
        host.stop()
    time.sleep(max(0, until - time.monotonic()))
    fleet.prometheus.start()
    return passed


def _kill_senders(hosts):
    for host in random.sample(hosts, 3):
        time.sleep(random.uniform(1, 4))
        host.kill()
        host.start()


def _count(fleet):
    say("Running `hermes trace ship` on each host, then asking the stores.")
    unsent = [done.stdout for host in fleet.hosts if (done := host.run("ship")).returncode]
    print(*unsent, sep="", end="")
    repeated, spans = fleet.written(), [span for host in fleet.hosts for span in recorded(host.home)]
    # The faults may happen to repeat no span, so one host also sends all of its own again.
    fleet.replayed[-1].run("ship", "--to", "gateway", "--since", "1d", "--again")
    again, stored = fleet.written() - repeated, fleet.jaeger.spans()

    promised = {stamp: size for host in fleet.hosts for stamp, size in host.promised().items()}
    faults = audit.trace_faults(stored, {(span.trace_id, span.span_id) for span in spans}, promised)
    reports = [json.loads(host.run("costs", "--json").stdout)["total"] for host in fleet.hosts]
    costs = sum(each["tokens"] for each in reports), round(sum(each["cost_usd"] for each in reports), 6)
    dashboard, in_traces = audit.totals_of_dashboard(fleet.prometheus), audit.totals_of_spans(stored)
    series = fleet.prometheus.query('count by (host) (last_over_time({journal!="", __name__!~"ALERTS.*"}[1h]))')
    figures = {
        "hosts": len(series),
        "traces": len({span["traceId"] for span in stored}),
        "spans": len(stored),
        "spans of killed turns, closed as incomplete": sum(span.outcome == "incomplete" for span in spans),
        "spans that the faults sent twice": repeated - len(spans),
        "spans sent again on purpose": again,
        "tokens and dollars in `costs`": costs,
        "tokens and dollars on the dashboard": dashboard,
        "tokens and dollars in Jaeger": in_traces,
        "most series of one host": max(int(each["value"][1]) for each in series),
        "panels with nothing to show": audit.empty_panels(fleet.prometheus),
        **faults,
    }
    return figures, {
        "every host has reported, and sent all that waited": len(series) == len(fleet.hosts) and not unsent,
        "every trace is whole, and each span is stored once": again > 0 and not any(faults.values()),
        "tokens and dollars agree": costs == dashboard == in_traces and min(costs) > 0,
    }
