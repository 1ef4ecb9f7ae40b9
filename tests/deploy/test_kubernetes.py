"""The Helm chart and the KServe runtime: their schemas, and a daemon run as they would run it."""

import json
import shutil
import signal
import subprocess

import kubernetes_validate
import pytest
import yaml

from harness import PREDICTCTL, PREDICTD, ROOT
from harness.container import EXAMPLE_MODELS, INFER_SEVEN, Container, require_namespaces
from harness.tools import output_of, tool

CHART = ROOT / "deploy/helm/predictd"
RUNTIME = yaml.safe_load((ROOT / "deploy/kserve/runtime.yaml").read_text())
# The chart's oldest, and the newest whose schemas are at hand.
KUBERNETES_VERSIONS = ["1.25", kubernetes_validate.utils.latest_version()]

LEAST = {"models": {"volume": {"persistentVolumeClaim": {"claimName": "models"}}}}
SECURED = {
    "models": {**LEAST["models"], "path": "digits"},
    "tls": {"secretName": "server", "clientCaSecretName": "clients"},
    "tokens": {"secretName": "tokens"},
    "maxConnectionAgeSeconds": 1000000,  # Helm would print a float of this size as 1e+06.
    "shutdown": {"delaySeconds": 100000},
    "extraArgs": ["--max-queue-requests=64"],
    "extraEnv": [{"name": "PREDICTD_THREADS", "value": "1"}],
}
MOST = {
    **SECURED,
    "gpu": {"count": 2},
    "image": {"pullSecrets": ["pull"]},
    "autoscaling": {"enabled": True},
    "serviceMonitor": {"enabled": True, "labels": {"release": "monitoring"}},
    "service": {"type": "LoadBalancer", "annotations": {"a": "b"}},
    "disruptionBudget": {"maxUnavailable": "25%"},
    "initContainers": [{"name": "fetch", "image": "fetcher"}],
    "podAnnotations": {"a": "b"},
    "podLabels": {"a": "b"},
    "serviceAccountName": "models",
    "runtimeClassName": "nvidia",
    "nodeSelector": {"gpu": "yes"},
    "tolerations": [{"key": "gpu", "operator": "Exists"}],
    "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}},
}


def helm(*arguments, values):
    command = [tool("helm"), *arguments, CHART, "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values, release="test"):
    result = helm("template", release, values=values)
    assert result.returncode == 0, result.stderr
    return [manifest for manifest in yaml.safe_load_all(result.stdout) if manifest]


def only(kind, manifests):
    (manifest,) = [manifest for manifest in manifests if manifest["kind"] == kind]
    return manifest


def validate(manifest):
    for version in KUBERNETES_VERSIONS:
        kubernetes_validate.validate(manifest, version, strict=True)


def assert_restricted(pod):
    """Kubernetes' "restricted" standard, as far as these manifests could break it."""
    (container,) = pod["containers"]
    context = {**pod.get("securityContext", {}), **container["securityContext"]}
    assert context["runAsNonRoot"]
    assert context["runAsUser"] > 0
    assert context["readOnlyRootFilesystem"]
    assert context["allowPrivilegeEscalation"] is False
    assert context["capabilities"] == {"drop": ["ALL"]}
    assert context["seccompProfile"] == {"type": "RuntimeDefault"}


@pytest.mark.parametrize("values", [LEAST, MOST], ids=["least", "most"])
def test_the_chart_renders_valid_manifests(values):
    linted = helm("lint", "--strict", values=values)
    assert linted.returncode == 0, linted.stdout
    manifests = render(values, release="x" * 53)
    for manifest in manifests:
        assert len(manifest["metadata"]["name"]) <= 63
        if manifest["kind"] != "ServiceMonitor":  # Not one of Kubernetes' own kinds.
            validate(manifest)
    assert_restricted(only("Deployment", manifests)["spec"]["template"]["spec"])


def test_the_manifests_refer_to_each_other():
    manifests = render(MOST)
    deployment = only("Deployment", manifests)
    pod = deployment["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    services = [manifest for manifest in manifests if manifest["kind"] == "Service"]
    for service in services:
        assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        targets = {port["targetPort"] for port in service["spec"]["ports"]}
        assert targets <= {port["name"] for port in container["ports"]}
        assert ("metrics" in targets) == (service["spec"].get("clusterIP") == "None")
    assert (
        only("PodDisruptionBudget", manifests)["spec"]["selector"] == deployment["spec"]["selector"]
    )

    monitor = only("ServiceMonitor", manifests)["spec"]
    wanted = monitor["selector"]["matchLabels"].items()
    (scraped,) = [
        service for service in services if wanted <= service["metadata"]["labels"].items()
    ]
    assert monitor["endpoints"][0]["port"] in [port["name"] for port in scraped["spec"]["ports"]]

    scaler = only("HorizontalPodAutoscaler", manifests)["spec"]
    adapter = yaml.safe_load((CHART.parent / "prometheus-adapter.yaml").read_text())
    assert scaler["scaleTargetRef"]["name"] == deployment["metadata"]["name"]
    assert (
        scaler["metrics"][0]["pods"]["metric"]["name"]
        == adapter["rules"]["custom"][0]["name"]["as"]
    )
    assert "replicas" not in deployment["spec"]  # Each upgrade would undo the autoscaler's work.

    assert container["resources"]["limits"]["nvidia.com/gpu"] == 2
    assert container["image"].endswith("-cuda")
    assert "--device=cuda" in container["args"]
    assert pod["spec"]["terminationGracePeriodSeconds"] >= 100000 + 20 + 5


def pod_of(values):
    return only("Deployment", render({**LEAST, **values}))["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("values", "ages"),
    [
        ({}, []),
        ({"autoscaling": {"enabled": True}}, ["300"]),
        ({"autoscaling": {"enabled": True}, "maxConnectionAgeSeconds": 0}, []),
        ({"maxConnectionAgeSeconds": 1000000}, ["1000000"]),
    ],
)
def test_autoscaling_brings_a_connection_age(values, ages):
    arguments = pod_of(values)["containers"][0]["args"]
    assert [flag.split("=")[1] for flag in arguments if "connection-age" in flag] == ages


def test_a_lower_limit_leaves_no_request_above_it():
    (container,) = pod_of({"resources": {"limits": {"cpu": 1}}})["containers"]
    assert container["resources"] == {"limits": {"cpu": 1, "memory": "2Gi"}}


def test_the_platform_may_choose_the_user_and_no_group_takes_the_volume():
    pod = pod_of({"podSecurityContext": {"runAsUser": None, "runAsGroup": None}})
    assert pod["securityContext"].keys() == {"runAsNonRoot", "seccompProfile"}


def test_the_images_tags_are_this_version():
    version = output_of(PREDICTD, "--version").split()[1]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    assert RUNTIME["spec"]["containers"][0]["image"] == f"predictd:{version}"


@pytest.mark.parametrize(
    ("values", "culprit"),
    [
        ({}, "models.volume is required"),
        ({**LEAST, "tls": {"secret": "server"}}, "secret"),
        ({**LEAST, "tls": {"clientCaSecretName": "clients"}}, "needs tls.secretName"),
        ({**LEAST, "gpu": {"count": "one"}}, "count"),
        ({**LEAST, "autoscaling": {"enabled": True, "minReplicas": 11}}, "minReplicas"),
    ],
)
def test_wrong_values_are_refused(values, culprit):
    result = helm("template", "test", values=values)
    assert result.returncode != 0
    assert culprit in result.stderr


def start(pod, volumes):
    """`volumes` gives the folder of each claim and secret, by its name."""
    (container,) = pod["containers"]
    user = {**pod.get("securityContext", {}), **container["securityContext"]}["runAsUser"]
    folders = {}
    for volume in pod["volumes"]:
        if secret := volume.get("secret"):
            folders[volume["name"]] = folder = volumes[secret["secretName"]]
            for file in folder.iterdir():
                file.chmod(secret["defaultMode"])
        else:
            folders[volume["name"]] = volumes[volume["persistentVolumeClaim"]["claimName"]]
    mounts = {mount["mountPath"]: folders[mount["name"]] for mount in container["volumeMounts"]}
    env = {variable["name"]: variable["value"] for variable in container.get("env", [])}
    return Container(["predictd", *container["args"]], user, mounts, env)


def probe_of(pod, kind):
    """The path and the port's number."""
    (container,) = pod["containers"]
    numbers = {port["name"]: port["containerPort"] for port in container.get("ports", [])}
    probe = container[f"{kind}Probe"]["httpGet"]
    return probe["path"], numbers.get(probe["port"], probe["port"])


def test_the_daemon_runs_as_the_chart_says():
    pod = only("Deployment", render(LEAST))["spec"]["template"]["spec"]
    with start(pod, {"models": EXAMPLE_MODELS}) as server:
        for kind in ("startup", "liveness", "readiness"):
            server.await_status(*probe_of(pod, kind))
        ports = {port["name"]: port["containerPort"] for port in pod["containers"][0]["ports"]}
        server.assert_infers(ports["grpc"])
        assert server.status_of("/v2/models/digits", ports["http"]) == 200
        assert server.status_of("/metrics", ports["metrics"]) == 200
        server.send(signal.SIGTERM)
        assert server.exit_code() == 0


def test_the_charts_daemon_waits_on_an_empty_volume(tmp_path):
    tmp_path.chmod(0o755)
    pod = pod_of({"extraArgs": ["--repository-poll-secs=0.05"]})
    with start(pod, {"models": tmp_path}) as server:
        server.await_status(*probe_of(pod, "startup"))
        assert server.status_of(*probe_of(pod, "readiness")) == 400
        shutil.copytree(EXAMPLE_MODELS / "digits", tmp_path / "digits")
        server.await_status(*probe_of(pod, "readiness"))
        server.assert_infers(8001)


def test_the_daemon_runs_with_the_charts_secrets(tmp_path):
    require_namespaces()
    volumes = {name: tmp_path / name for name in ("server", "clients", "tokens")}
    for folder in volumes.values():
        folder.mkdir(mode=0o755)
    for key, certificate in [("server/tls.key", "server/tls.crt"), ("key", "clients/ca.crt")]:
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        command += f" -subj /CN={key.replace('/', '-')} -addext subjectAltName=IP:127.0.0.2"
        output_of(*command.split(), "-keyout", key, "-out", certificate, cwd=tmp_path)
    (tmp_path / "tokens/tokens").write_text("secret\n")
    trust = ["--tls-ca", tmp_path / "server/tls.crt"]
    identity = ["--tls-cert", tmp_path / "clients/ca.crt", "--tls-key", tmp_path / "key"]
    token = ["--token-file", tmp_path / "tokens/tokens"]

    pod = only("Deployment", render(SECURED))["spec"]["template"]["spec"]
    with start(pod, {"models": EXAMPLE_MODELS, **volumes}) as server:
        server.await_status(*probe_of(pod, "readiness"))
        for flags in (token, trust + token, trust + identity):
            call = server.nearby(PREDICTCTL, "--server=127.0.0.2:8001", *flags, *INFER_SEVEN)
            assert subprocess.run(call).returncode == 1

        server.send(signal.SIGTERM)
        server.await_status(*probe_of(pod, "readiness"), status=400)
        assert server.status_of(*probe_of(pod, "liveness")) == 200
        server.assert_infers(8001, *trust, *identity, *token)
        server.send(signal.SIGINT)
        assert server.exit_code() == 0


def test_the_daemon_runs_as_the_kserve_runtime_says():
    # What KServe makes of it.
    (container,) = RUNTIME["spec"]["containers"]
    pod = {
        "containers": [{**container, "volumeMounts": [{"name": "m", "mountPath": "/mnt/models"}]}],
        "volumes": [{"name": "m", "persistentVolumeClaim": {"claimName": "models"}}],
    }
    validate({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": pod})
    assert_restricted(pod)
    with start(pod, {"models": EXAMPLE_MODELS}) as server:
        server.await_status(*probe_of(pod, "readiness"))
        # Knative would move an httpGet to gRPC's port.
        assert server.status_of("/v2", container["livenessProbe"]["tcpSocket"]["port"]) == 200
        server.assert_infers(9000)
        annotations = RUNTIME["spec"]["annotations"]
        path, port = (annotations[f"prometheus.kserve.io/{key}"] for key in ("path", "port"))
        assert server.status_of(path, int(port)) == 200
