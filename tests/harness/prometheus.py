"""A real Prometheus."""

import json
import socket
import subprocess
import urllib.parse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.daemon import Daemon
from harness.tools import tool

Query = Callable[[str], list[tuple[dict[str, str], float]]]


@contextmanager
def prometheus(daemon: Daemon, folder: Path, config: Any = None) -> Iterator[Query]:
    """Scrapes the daemon, or does what `config` says. Gives a function that answers PromQL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    job = {"job_name": "predictd", "static_configs": [{"targets": [daemon.metrics_address]}]}
    config = config or {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
    (folder / "prometheus.yml").write_text(json.dumps(config))
    command = [
        tool("prometheus"),
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address={address}",
    ]

    def query(expression: str) -> list[tuple[dict[str, str], float]]:
        assert process.poll() is None, "Prometheus exited"
        status, body = daemon.get(f"/api/v1/query?query={urllib.parse.quote(expression)}", address)
        if status == 503:  # It is starting.
            return []
        assert status == 200, body
        return [
            (row["metric"], float(row["value"][1])) for row in json.loads(body)["data"]["result"]
        ]

    with subprocess.Popen(command) as process:
        try:
            yield query
        finally:
            process.kill()
