"""Installs and configures the other servers: on loopback alone, with logs and metrics off."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from engine.subjects import ROOT

from .models import Model
from .protocols import HOST, BareHttp, post
from .servers import Recipe, free_port

HERE = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Tuning:
    batch: int = 1  # The most requests that it joins.
    workers: int = 1  # Copies of the model, which share the cores.


@dataclass(frozen=True)
class Setup:
    title: str
    python_home: Path
    folder: Path  # Empty, for its configuration.
    model: Model
    tuning: Tuning

    def environment(self) -> dict[str, str]:
        return {
            "AWS_EC2_METADATA_DISABLED": "true",
            "BENCH_ONNX": str(self.model.onnx or ""),
            "BENCH_SHAPE": json.dumps(self.model.data.shape[1:]),
            "BENCH_THREADS": str(CORES // self.tuning.workers),
            "OPENBLAS_NUM_THREADS": "1",
            "ORT_DISABLE_TELEMETRY": "1",
            "OTEL_SDK_DISABLED": "true",
            "PATH": f"{self.python_home / 'bin'}:{os.environ['PATH']}",
            "PYTHONPATH": str(HERE.parent),
        }

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path


def triton(setup: Setup) -> Recipe:
    """The program itself, without the proxy that PyTriton would put between it and the model."""
    home = next(setup.python_home.glob("lib/python*/site-packages/pytriton/tritonserver"))
    version = home.parents[2].name.removeprefix("python")
    script = setup.write("model/1/model.py", (HERE / "peers" / "triton_model.py").read_text())
    script.with_name(HERE.name).symlink_to(HERE)  # It does not heed PYTHONPATH.
    stub = "triton_python_backend_stub"
    if not (home / "backends" / "python" / stub).exists():
        shutil.copy(home / "python_backend_stubs" / version / stub, home / "backends" / "python")
    inputs, outputs = list(setup.model.data.shape[1:]), list(setup.model.answer.shape[1:])
    config = f"""backend: "python" max_batch_size: {setup.tuning.batch}
        input {{ name: "data" data_type: TYPE_FP32 dims: {inputs} }}
        output {{ name: "y" data_type: TYPE_FP32 dims: {outputs} }}
        instance_group {{ kind: KIND_CPU count: {setup.tuning.workers} }}
        {"dynamic_batching {}" if setup.tuning.batch > 1 else ""}"""
    setup.write("model/config.pbtxt", config)
    port = free_port()
    flags = f"""--grpc-address={HOST} --grpc-port={port} --allow-http=false --allow-metrics=false
        --allow-sagemaker=false --allow-vertex-ai=false --log-info=false --exit-timeout-secs=0
        --disable-auto-complete-config --grpc-infer-allocation-pool-size=64""".split()
    folders = [f"--model-repository={setup.folder}", f"--backend-directory={home / 'backends'}"]
    command: list[str | Path] = [home / "bin" / "tritonserver", *folders, *flags]
    return Recipe(setup.title, setup.model, port, command, setup.environment())


def mlserver(setup: Setup) -> Recipe:
    """A lone copy of the model runs in the server's process, which spares a hop."""
    port = free_port()
    settings = {
        "host": HOST,
        "grpc_port": port,
        "http_port": free_port(),
        "metrics_endpoint": None,
        "debug": False,
        "parallel_workers": setup.tuning.workers if setup.tuning.workers > 1 else 0,
    }
    model: dict[str, object] = {"name": "model"}
    model["implementation"] = "serving.peers.mlserver_model.Runtime"
    if setup.tuning.batch > 1:
        model |= {"max_batch_size": setup.tuning.batch, "max_batch_time": 0.005}
    setup.write("settings.json", json.dumps(settings))
    setup.write("model/model-settings.json", json.dumps(model))
    command: list[str | Path] = [setup.python_home / "bin" / "mlserver", "start", setup.folder]
    return Recipe(setup.title, setup.model, port, command, setup.environment())


def mms(setup: Setup) -> Recipe:
    port, management = free_port(), free_port()
    setup.write("model/handler.py", (HERE / "peers" / "mms_model.py").read_text())
    config = f"""inference_address=http://{HOST}:{port}
        management_address=http://{HOST}:{management}
        number_of_gpu=0
        job_queue_size=1000
        metric_time_interval=3600
        decode_input_request=false""".split()
    logs = '<Configuration><Loggers><Root level="off"/></Loggers></Configuration>'
    command: list[str | Path] = [setup.python_home / "bin" / "multi-model-server", "--foreground"]
    command += ["--mms-config", setup.write("config.properties", "\n".join(config))]
    command += ["--log-config", setup.write("log4j2.xml", logs), "--model-store", setup.folder]
    query = (
        "/models?url=model&model_name=model&handler=handler:handle&synchronous=true"
        f"&initial_workers={setup.tuning.workers}&batch_size={setup.tuning.batch}&max_batch_delay=1"
    )
    return Recipe(
        setup.title,
        setup.model,
        port,
        command,
        setup.environment(),
        BareHttp(),
        prepare=lambda: post(management, query),
    )


RIVALS: dict[str, tuple[str, Callable[[Setup], Recipe]]] = {
    "triton": ("Triton (Python back end)", triton),
    "mlserver": ("MLServer", mlserver),
    "mms": ("Multi Model Server", mms),
}


def install(build: Path, folder: str, requirements: Path) -> Path:
    """With ./dev's function, which does nothing if the environment is up to date."""
    home = build / "bench" / folder
    script = 'set -e; source "$root/tools/install.sh"; install_python_environment "$@"'
    environment = os.environ | {"root": str(ROOT), "build": str(build)}
    subprocess.run(
        ["bash", "-c", script, "install", home, requirements], env=environment, check=True
    )
    return home


def recipe_for(key: str, build: Path, scratch: Path, model: Model, tuning: Tuning) -> Recipe:
    title, configure = RIVALS[key]
    home = install(build, f"{key}-venv", HERE / "peers" / f"{key}.txt")
    return configure(Setup(title, home, Path(tempfile.mkdtemp(dir=scratch)), model, tuning))
