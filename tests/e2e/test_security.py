"""TLS, mutual TLS and bearer tokens, through tritonclient and grpcurl."""

import base64
import contextlib
import json
import os
import shutil
import subprocess

import gevent.ssl
import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

from harness import PREDICTD, Daemon, small_models
from harness.clients import PROTOCOLS, Client, connect, post, read_response
from harness.daemon import PATIENCE_SECONDS, daemon_environment
from harness.oracle import assert_agree
from harness.paths import INSTALLED
from harness.small_models import CLASSES, FEATURES, rows

SERVICE = "inference.GRPCInferenceService"
TOKENS = (
    "\ufeff# Who may call\r\nfor-users\r\n\r\nfor-ops admin # on call\r\nfor-both\tinfer, admin"
)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def oracle(repository):
    return small_models.classifier(repository / "good" / "1")


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """NAME.pem and NAME.key for `ca`, for `server` and `client` under it, and for a `stranger`."""
    folder = tmp_path_factory.mktemp("keys")
    for name in ("ca", "stranger", "server", "client"):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        command += f" -subj /CN={name} -keyout {name}.key -out {name}.pem"
        if name in ("server", "client"):
            command += " -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1"
            command += " -addext basicConstraints=CA:FALSE"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    (folder / "tokens").write_text(TOKENS)
    return folder


def tls_flags(keys):
    return ["--tls-cert", keys / "server.pem", "--tls-key", keys / "server.key"]


@pytest.fixture(scope="module")
def tls_daemon(repository, oracle, keys):
    with Daemon(repository, *tls_flags(keys), "--token-file", keys / "tokens") as running:
        yield running


@pytest.fixture(scope="module")
def mutual_daemon(repository, oracle, keys):
    with Daemon(repository, *tls_flags(keys), "--tls-client-ca", keys / "ca.pem") as running:
        yield running


@pytest.fixture(scope="module")
def token_daemon(repository, oracle, keys):
    explicit = ["--model-control-mode", "explicit", "--load-model", "good"]
    with Daemon(repository, "--token-file", keys / "tokens", *explicit) as running:
        yield running


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


def secure_client(daemon, protocol, keys, identity=None):
    files = (keys / f"{identity}.pem", keys / f"{identity}.key") if identity else (None, None)
    if protocol == "grpc":
        options = {"root_certificates": keys / "ca.pem"}
        options.update(certificate_chain=files[0], private_key=files[1])
    else:
        context = gevent.ssl.create_default_context(cafile=keys / "ca.pem")
        if identity:
            context.load_cert_chain(*files)
        options = {"ssl_context_factory": lambda **_: context}
    return contextlib.closing(Client(daemon, protocol, ssl=True, **options))


def assert_cannot_connect(client):
    with pytest.raises(InferenceServerException if client.is_grpc else OSError) as caught:
        client.api.is_server_live()
    assert not client.is_grpc or caught.value.status() == "StatusCode.UNAVAILABLE"


def bearer(token):
    return {"headers": {"authorization": f"Bearer {token}"}}


def test_tls(tls_daemon, protocol, keys, oracle):
    with secure_client(tls_daemon, protocol, keys) as client:
        for count in (1, 20_000):
            found = client.infer("good", rows(count), **bearer("for-users"))
            assert_agree(found, oracle.infer(rows(count)))
    with contextlib.closing(Client(tls_daemon, "grpc")) as plain:
        assert_cannot_connect(plain)
    with pytest.raises(OSError):  # noqa: PT011 (how it ends is a race)
        tls_daemon.get("/v2/health/live")


def test_mutual_tls(mutual_daemon, protocol, keys, oracle):
    with secure_client(mutual_daemon, protocol, keys, "client") as client:
        assert_agree(client.infer("good", rows(2)), oracle.infer(rows(2)))
    for identity in (None, "stranger"):
        with secure_client(mutual_daemon, protocol, keys, identity) as client:
            assert_cannot_connect(client)


def test_probes_and_scrapes_need_no_certificate(mutual_daemon):
    for path in ("/v2/health/live", "/v2/health/ready", "/metrics"):
        assert mutual_daemon.get(path, mutual_daemon.metrics_address)[0] == 200


def test_each_call_needs_its_own_right(token_daemon, protocol):
    with contextlib.closing(Client(token_daemon, protocol)) as client:
        api = client.api
        inferring = [
            lambda **token: client.infer("good", rows(1), **token),
            lambda **token: api.get_model_metadata("good", **token),
            lambda **token: api.get_model_config("good", **token),
            api.get_server_metadata,
            api.get_model_repository_index,
            api.get_inference_statistics,
            api.get_system_shared_memory_status,
        ]
        administering = [
            lambda **token: api.unload_model("good", **token),
            lambda **token: api.load_model("good", **token),
            api.unregister_system_shared_memory,
        ]
        for calls, right, wrong, name in [
            (inferring, "for-users", "for-ops", "'infer'"),
            (administering, "for-ops", "for-users", "'admin'"),
        ]:
            for call in calls:
                with client.refused("UNAUTHENTICATED", "Bearer"):
                    call()
                for unknown in (right[:-1], right + "x", right.upper(), "admin"):
                    with client.refused("UNAUTHENTICATED", "not known"):
                        call(**bearer(unknown))
                with client.refused("PERMISSION_DENIED", name):
                    call(**bearer(wrong))
                call(**bearer(right))
                call(headers={"authorization": "bearer for-both"})
    assert "for-" not in token_daemon.log + token_daemon.metrics().text


def test_health_needs_no_token(token_daemon, protocol):
    with contextlib.closing(Client(token_daemon, protocol)) as client:
        assert client.api.is_server_live()
        assert client.api.is_server_ready()
        assert client.api.is_model_ready("good")
    with grpc.insecure_channel(token_daemon.grpc_address) as channel:
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert reply.status == reply.SERVING


def test_no_other_call_is_open(token_daemon):
    """It sends no request, so each refusal comes before anything is read."""
    methods = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"].methods_by_name
    with grpc.insecure_channel(token_daemon.grpc_address) as channel:
        for name in set(methods) - {"ServerLive", "ServerReady", "ModelReady"}:
            call = channel.stream_stream(f"/{SERVICE}/{name}")(iter([]))
            assert call.code() == grpc.StatusCode.UNAUTHENTICATED, name
    with connect(token_daemon.http_address) as connection:
        connection.sendall(b"POST /v2/models/absent/infer HTTP/1.1\r\nContent-Length: 99\r\n\r\n")
        assert read_response(connection)[0] == 401
    assert (
        post(token_daemon, "/v2/systemsharedmemory/region/x/register", {}, **bearer("for-users"))[0]
        == 403
    )


def start(repository, *flags, env=None):
    command = [PREDICTD, repository, *flags]
    options = {"capture_output": True, "text": True, "timeout": PATIENCE_SECONDS}
    return subprocess.run(command, env=daemon_environment(env or {}), **options)


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("# nobody\n", "holds no token"),
        ("good\nsecret secret2\n", "line 2: expected 'infer' or 'admin' as word 2"),
        ("admin secret", "line 1: expected the token first"),
        ("secret:admin", "line 1: expected a token of"),
        ("secret#rest", "line 1: expected a space before"),
    ],
)
def test_a_wrong_token_file_stops_the_server_and_shows_no_secret(repository, tmp_path, text, part):
    (tmp_path / "tokens").write_text(text)
    result = start(repository, "--token-file", tmp_path / "tokens")
    assert result.returncode == 1
    assert part in result.stderr
    assert "secret" not in result.stderr.replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("flags", "exit_code", "part"),
    [
        ("--tls-cert server.pem", 2, "--tls-key"),
        ("--tls-client-ca ca.pem", 2, "--tls-cert"),
        ("--tls-cert server.key --tls-key server.key", 1, "--tls-cert: expected a PEM certificate"),
        ("--tls-cert server.pem --tls-key client.key", 1, "--tls-key: expected the certificate's"),
        ("--tls-cert server.pem --tls-key absent.key", 1, "absent.key"),
        ("--tls-cert server.pem --tls-key server.key --tls-client-ca tokens", 1, "--tls-client-ca"),
        ("--token-file absent", 1, "--token-file"),
    ],
)
def test_wrong_files_are_named(repository, keys, flags, exit_code, part):
    result = start(repository, *(x if x.startswith("--") else keys / x for x in flags.split()))
    assert result.returncode == exit_code
    assert part in result.stderr


def test_an_empty_path_does_not_turn_tokens_off(repository):
    assert start(repository, "--token-file", "").returncode == 2


@pytest.fixture(scope="module")
def grpcurl():
    program = shutil.which("grpcurl", path=INSTALLED / "grpcurl" / "bin") or shutil.which("grpcurl")
    if not program:
        reason = "no grpcurl; ./dev test installs it if micromamba is on the PATH"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    options = {"capture_output": True, "text": True, "timeout": PATIENCE_SECONDS}
    return lambda *arguments: subprocess.run([program, *arguments], **options)


def test_grpcurl_finds_the_calls_and_infers(grpcurl, tls_daemon, keys, oracle):
    trust, address = ["-cacert", keys / "ca.pem"], tls_daemon.grpc_address
    assert {SERVICE, "grpc.health.v1.Health"} <= set(
        grpcurl(*trust, address, "list").stdout.split()
    )
    assert "SERVING" in grpcurl(*trust, address, "grpc.health.v1.Health/Check").stdout

    tensor = {"name": "data", "datatype": "FP32", "shape": [1, FEATURES]}
    tensor["contents"] = {"fp32_contents": rows(1)["data"][0].tolist()}
    data = ["-d", json.dumps({"model_name": "good", "inputs": [tensor]})]
    assert "Unauthenticated" in grpcurl(*trust, *data, address, f"{SERVICE}/ModelInfer").stderr
    token = ["-H", "authorization: Bearer for-users"]
    for method in ("ModelInfer", "ModelStreamInfer"):
        reply = json.loads(grpcurl(*trust, *token, *data, address, f"{SERVICE}/{method}").stdout)
        raw = base64.b64decode(reply.get("infer_response", reply)["raw_output_contents"][1])
        found = {"scores_output": np.frombuffer(raw, np.float32).reshape(1, CLASSES)}
        assert_agree(found, oracle.infer(rows(1), ["scores_output"]))


def test_grpcurl_with_mutual_tls(grpcurl, mutual_daemon, keys):
    call = ["-cacert", keys / "ca.pem", mutual_daemon.grpc_address, f"{SERVICE}/ServerReady"]
    result = grpcurl("-cert", keys / "client.pem", "-key", keys / "client.key", *call)
    assert json.loads(result.stdout) == {"ready": True}
