"""Three daemons, behind HAProxy and behind the C++ client's own balancing."""

import contextlib
import csv
import http.client
import re
import signal
import socket
import socketserver
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import mxnet as mx
import pytest
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2, service_pb2_grpc

from harness import BUILD, ROOT, Daemon, small_models, wait_until
from harness.calls import blocked
from harness.container import require_namespaces
from harness.ctl import ctl, parse_json
from harness.daemon import PATIENCE_SECONDS
from harness.tools import tool
from harness.versions import SYMBOL, Traffic, factor_of, scaler

# Each has an address of its own, on which no other program's connection can take its ports.
HOSTS = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]
AGE = ("--max-connection-age-secs", "0.3")


def free_port(host):
    with socket.create_server((host, 0)) as holder:
        return holder.getsockname()[1]


class Fleet(contextlib.ExitStack):
    """Replicas that all use the same ports, as pods do."""

    def __init__(self, repository, *flags):
        super().__init__()
        self.grpc_port = free_port(HOSTS[0])
        self.metrics_port = self.grpc_port
        while self.metrics_port == self.grpc_port:
            self.metrics_port = free_port(HOSTS[0])
        self.addresses = [f"{host}:{self.grpc_port}" for host in HOSTS]
        self._arguments = [repository, "--device=cpu", "--threads=1", *flags]
        self._arguments += [f"--grpc-port={self.grpc_port}", f"--metrics-port={self.metrics_port}"]
        self.replicas = {}

    def start(self, *numbers):
        for number in numbers:
            daemon = Daemon(*self._arguments, f"--host={HOSTS[number]}").__enter__()
            self.callback(daemon._discard)
            self.replicas[number] = daemon

    def answered(self, number):
        return self.replicas[number].metrics().total("predictd_requests_total", status="OK")

    def await_answers(self, number, check):
        goal = self.answered(number) + 20
        wait_until(lambda: check() or self.answered(number) >= goal, f"calls to replica {number}")

    def shares(self, check, calls=1500):
        """How the next calls are divided. `check` raises if a call has failed."""
        before = {number: self.answered(number) for number in self.replicas}

        def counts():
            return [self.answered(number) - count for number, count in before.items()]

        wait_until(lambda: check() or sum(counts()) >= calls, "calls")
        final = counts()
        return [count / sum(final) for count in final]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    scaler(root / "net", 3)
    return root


class NameServer(socketserver.UDPServer):
    """DNS on loopback, with the addresses that `hosts` has at the time."""

    def __init__(self, hosts):
        super().__init__(("127.0.0.1", 0), None)
        self.hosts = hosts
        threading.Thread(target=self.serve_forever).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, client_address):
        query, port = request
        question = query[12 : query.index(0, 12) + 5]
        host = self.hosts.get(question[1:-5].decode())
        flags, count = (0x8180, 1) if host else (0x8183, 0)
        reply = query[:2] + struct.pack(">5H", flags, 1, count, 0, 0) + question
        if host:
            reply += struct.pack(">3HIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(host)
        port.sendto(reply, client_address)


class Proxy:
    """HAProxy with the shipped configuration, and a stock client that never tries again."""

    def __init__(self, fleet, folder, by_connection=False, names=None):
        self.grpc_address = f"127.0.0.5:{free_port('127.0.0.5')}"
        self._socket = folder / "stats"
        config = (ROOT / "deploy/haproxy.cfg").read_text()
        if names:
            resolver = f"nameserver test 127.0.0.1:{names.server_address[1]}"
            config = re.sub(r"(replica\d):8001", rf"\1:{fleet.grpc_port}", config)
        else:
            resolver = ""
            config = re.sub(r"replica(\d):8001", lambda x: fleet.addresses[int(x[1]) - 1], config)
        config = config.replace("parse-resolv-conf", resolver)
        config = config.replace("port 8002", f"port {fleet.metrics_port}")
        config = config.replace("bind :8001", f"bind {self.grpc_address}")
        config = config.replace("inter 1s", "inter 250ms")
        config = config.replace("timeout check 5s", f"timeout check {PATIENCE_SECONDS}s")
        if by_connection:
            config = config.replace("mode http", "mode tcp").replace(" proto h2", "")
        self._config = folder / "haproxy.cfg"
        stats = f"stats socket {self._socket} level admin"
        self._config.write_text(f"global\n  maxconn 64\n  {stats}\n{config}")

    def __enter__(self):
        self.process = subprocess.Popen([tool("haproxy"), "-db", "-f", self._config])
        self.client = triton.InferenceServerClient(self.grpc_address)
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.kill()
        self.process.wait()

    # What `Traffic` asks of a daemon.
    infer = Daemon.infer
    wait_for = Daemon.wait_for
    log = "see HAProxy's output"

    def command(self, line):
        with socket.socket(socket.AF_UNIX) as stats:
            stats.connect(str(self._socket))
            stats.sendall(f"{line}\n".encode())
            return stats.makefile().readlines()

    def await_state(self, number, **expected):
        def matches():
            rows = {row["svname"]: row for row in csv.DictReader(self.command("show stat"))}
            return expected.items() <= rows[f"replica{number + 1}"].items()

        self.wait_for(matches, f"HAProxy to see replica {number} as {expected}")


def test_a_late_replica_and_a_rolling_restart_behind_a_proxy(repository, tmp_path):
    with Fleet(repository, "--shutdown-delay-secs=100000") as fleet:
        fleet.start(0, 1)
        with Proxy(fleet, tmp_path) as proxy:
            proxy.await_state(2, status="DOWN")
            with Traffic(proxy, must_stay_ready=False) as traffic:
                fleet.start(2)
                proxy.await_state(2, status="UP")
                assert fleet.shares(traffic.await_more, 600) == pytest.approx([1 / 3] * 3, abs=0.1)

                for number, replica in list(fleet.replicas.items()):
                    replica.process.terminate()
                    # The delay ends once it has done its job, however slow this machine is.
                    proxy.await_state(number, status="DOWN", scur="0")
                    assert replica.stop(signal.SIGINT) == 0
                    fleet.start(number)
                    fleet.await_answers(number, traffic.await_more)
            assert traffic.factors() == {3}


@pytest.mark.parametrize("flags", [(), AGE])
def test_only_an_age_moves_a_client_behind_a_balancer_of_connections(repository, tmp_path, flags):
    with Fleet(repository, *flags) as fleet:
        fleet.start(0)
        with Proxy(fleet, tmp_path, by_connection=True) as proxy:
            proxy.await_state(1, status="DOWN")
            with Traffic(proxy, must_stay_ready=False) as traffic:
                fleet.start(1)
                proxy.await_state(1, status="UP")
                if flags:
                    fleet.await_answers(1, traffic.await_more)
                else:
                    assert fleet.shares(traffic.await_more, 300) == [1, 0]


def test_the_proxy_starts_without_a_name_and_follows_one_that_moves(repository, tmp_path):
    with Fleet(repository) as fleet, NameServer({"replica1": HOSTS[0]}) as names:
        fleet.start(0, 1)
        with Proxy(fleet, tmp_path, names=names) as proxy:
            for number in (0, 1):
                names.hosts["replica1"] = HOSTS[number]
                proxy.await_state(0, status="UP", addr=fleet.addresses[number])
                assert factor_of(proxy) == 3
                assert fleet.answered(number) == 1
                assert fleet.replicas[number].stop() == 0


def manuals_client(address):
    """With the retry policy of docs/deploy.md."""
    code = (ROOT / "docs/deploy.md").read_text().split("```python\n")[1].split("```")[0]
    names = {}
    exec(code.replace("predictd:8001", address), names)
    return names["client"]


@pytest.mark.parametrize("delay", [2, 0], ids=["asked to reconnect", "by retrying"])
def test_a_stock_client_leaves_a_stopping_replica_of_a_service(repository, tmp_path, delay):
    with Fleet(repository, f"--shutdown-delay-secs={delay}") as fleet:
        fleet.start(0)
        with Proxy(fleet, tmp_path, by_connection=True) as proxy:
            if not delay:
                proxy.client = manuals_client(proxy.grpc_address)
            proxy.await_state(1, status="DOWN")
            with Traffic(proxy, must_stay_ready=False) as traffic:
                fleet.start(1)
                proxy.await_state(1, status="UP")
                # As a Service does: the old connection stays, and new ones go elsewhere.
                proxy.command("set server replicas/replica1 state drain")
                assert fleet.replicas[0].stop() == 0
                fleet.await_answers(1, traffic.await_more)


@contextlib.contextmanager
def client_traffic(addresses, retries=0, timeout=60, prefix=()):
    """Gives a function that raises if any call has failed."""
    command = [*prefix, BUILD / "bin/client_traffic", addresses, str(retries), str(timeout)]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:

        def check():
            assert process.poll() is None, "a call failed"

        yield check
    assert process.returncode == 0


def test_the_client_finds_a_late_replica_and_outlasts_restarts_and_a_crash(repository):
    with Fleet(repository) as fleet:
        fleet.start(0, 1)
        with client_traffic(",".join(fleet.addresses)) as check:
            fleet.await_answers(0, check)
            fleet.await_answers(1, check)
            assert fleet.shares(check) == pytest.approx([1 / 2] * 2, abs=0.1)
            fleet.start(2)
            fleet.await_answers(2, check)
            assert fleet.shares(check) == pytest.approx([1 / 3] * 3, abs=0.1)

            for number, how in enumerate([signal.SIGTERM, signal.SIGTERM, signal.SIGKILL]):
                fleet.replicas[number].stop(how)
                fleet.start(number)
                fleet.await_answers(number, check)


def test_the_client_follows_a_name_as_of_a_headless_service(repository, tmp_path):
    require_namespaces()
    hosts, lookups = tmp_path / "hosts", tmp_path / "nsswitch.conf"
    hosts.write_text("".join(f"{host} fleet.test\n" for host in HOSTS[:2]))
    lookups.write_text("hosts: files\n")
    prefix = [tool("bwrap"), "--dev-bind", "/", "/", "--ro-bind", hosts, "/etc/hosts"]
    prefix += ["--ro-bind", lookups, "/etc/nsswitch.conf"]
    with Fleet(repository, *AGE) as fleet:
        fleet.start(0, 1, 2)
        with client_traffic(f"fleet.test:{fleet.grpc_port}", retries=3, prefix=prefix) as check:
            fleet.await_answers(0, check)
            fleet.await_answers(1, check)
            assert fleet.answered(2) == 0
            with hosts.open("a") as file:
                file.write(f"{HOSTS[2]} fleet.test\n")
            fleet.await_answers(2, check)
            assert fleet.shares(check) == pytest.approx([1 / 3] * 3, abs=0.1)


def test_an_age_ends_connections_and_no_call(tmp_path):
    scaler(tmp_path / "net", 3)
    small_models.deep(tmp_path / "slow", layers=64)
    with Daemon(tmp_path, *AGE) as daemon, blocked(daemon, "slow"):
        for _ in range(3):  # Each takes an age, which the blocking call must outlive.
            with contextlib.closing(http.client.HTTPConnection(daemon.http_address)) as rest:

                def is_told_to_close(rest=rest):
                    rest.request("GET", "/v2/models/net")
                    response = rest.getresponse()
                    assert (response.status, bool(response.read())) == (200, True)
                    return response.will_close

                wait_until(is_told_to_close, "the connection to be too old")
        assert factor_of(daemon) == 3


def test_the_client_resends_large_requests_that_cross_the_end_of_a_connection(tmp_path):
    scaler(tmp_path / "total", 1)
    total = mx.sym.sum(mx.sym.var("data"), axis=1, keepdims=True)
    symbol = mx.sym.FullyConnected(total, num_hidden=1, no_bias=True, name="fc")
    symbol.save(str(tmp_path / "total" / SYMBOL))
    with Daemon(tmp_path, "--max-connection-age-secs=0.05") as daemon:
        flags = [
            "--shape=1,1000000",
            "--concurrency=4",
            "--duration=2",
            "--warm-up=0.001",
            "--json",
        ]
        (level,) = parse_json(ctl("--server", daemon.grpc_address, "bench", "total", *flags))
    assert level["succeeded"] > 0
    assert level["failed"] == {}


def test_load_goes_to_every_address_and_one_ready_replica_is_health(repository):
    with Fleet(repository, "--model-control-mode=explicit") as fleet:
        fleet.start(0, 1)
        two, three = ",".join(fleet.addresses[:2]), ",".join(reversed(fleet.addresses))
        ctl("--server", two, "load", "net")
        assert [factor_of(replica) for replica in fleet.replicas.values()] == [3, 3]

        assert ctl("--server", three, "health").stdout == "live: yes\nready: yes\n"
        assert fleet.addresses[2] in ctl("--server", three, "unload", "net", exit_code=1).stderr
        for replica in fleet.replicas.values():
            assert not replica.client.is_model_ready("net")


def test_a_silent_address_holds_up_no_call(repository):
    with Daemon(repository) as daemon, socket.create_server(("127.0.0.1", 0)) as silent:
        addresses = [f"127.0.0.1:{silent.getsockname()[1]}"] * 3 + [daemon.grpc_address]
        # Less than gRPC takes to give up on a connection.
        flags = ["--server", ",".join(addresses), "--timeout", "15"]
        assert "net" in ctl(*flags, "models").stdout
        assert ctl(*flags, "health").stdout == "live: yes\nready: yes\n"


def test_the_client_leaves_a_replica_that_freezes(repository):
    with Fleet(repository) as fleet:
        fleet.start(0, 1)
        with client_traffic(",".join(fleet.addresses[:2]), timeout=12) as check:
            fleet.await_answers(0, check)
            fleet.replicas[0].process.send_signal(signal.SIGSTOP)
            for _ in range(3):  # Every thread is soon waiting on the frozen one.
                fleet.await_answers(1, check)
            fleet.replicas[0].process.send_signal(signal.SIGCONT)
            fleet.await_answers(0, check)


class Refuser(service_pb2_grpc.GRPCInferenceServiceServicer):
    """Answers with each of `codes` in turn, and then succeeds."""

    def __init__(self, codes):
        self.codes, self.calls = codes, 0

    def RepositoryIndex(self, request, context):
        self.calls += 1
        if self.calls <= len(self.codes):
            context.abort(grpc.StatusCode[self.codes[self.calls - 1]], "not now")
        return service_pb2.RepositoryIndexResponse()

    RepositoryModelUnload = RepositoryIndex  # Both replies are empty.


@pytest.mark.parametrize(
    ("codes", "flags", "calls", "exit_code"),
    [
        (["UNAVAILABLE"], [], [1], 1),
        (["UNAVAILABLE", "CANCELLED"], ["--retries", "5"], [3], 0),
        (["UNAVAILABLE"] * 9, ["--retries", "2"], [3], 1),
        (["INVALID_ARGUMENT"], ["--retries", "5"], [1], 1),
        (["INTERNAL"], ["--retries", "5"], [1], 1),
        # The pauses before a ninth call come to more than the timeout.
        (["UNAVAILABLE"] * 99, ["--retries", "1000", "--timeout", "1"], range(9), 1),
    ],
)
@pytest.mark.parametrize("command", [["models"], ["unload", "net"]], ids=["any", "each"])
def test_what_is_tried_again(command, codes, flags, calls, exit_code):
    refuser, server = Refuser(codes), grpc.server(ThreadPoolExecutor(1))
    service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(refuser, server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        ctl("--server", address, *command, *flags, exit_code=exit_code)
    finally:
        server.stop(None).wait(PATIENCE_SECONDS)
    assert refuser.calls in calls
