"""Requests that a test leaves in flight."""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from harness.daemon import PATIENCE_SECONDS, Daemon, infer_inputs

# Many minutes of work for `small_models.deep` with 64 layers, in parts of under a second.
_ENDLESS_ROWS = 500_000


class Call:
    """Sends a request over gRPC. `options` go to tritonclient's `async_infer`."""

    def __init__(
        self, daemon: Daemon, model: str, inputs: Mapping[str, NDArray[Any]], **options: Any
    ) -> None:
        self._error: Future[Any] = Future()
        self._call = daemon.client.async_infer(
            model,
            infer_inputs(inputs),
            lambda result, error: self._error.set_result(error),
            **options,
        )

    def is_answered(self) -> bool:
        return self._error.done()

    def outcome(self) -> str:
        """Waits for the answer, and gives "OK" or the error's code and text."""
        return str(self._error.result(PATIENCE_SECONDS) or "OK")

    def cancel(self) -> None:
        self._call.cancel()


def await_queue(daemon: Daemon, model: str, requests: int) -> None:
    daemon.wait_for(
        lambda: daemon.metrics().total("predictd_queue_requests", model=model) == requests,
        f"{requests} requests to be waiting for {model}",
    )


@contextmanager
def blocked(daemon: Daemon, model: str) -> Iterator[None]:
    """Keeps a request of the default priority at the head of a deep model's queue."""
    from harness.small_models import rows  # It needs MXNet, which not every environment has.

    def runs() -> float:
        return daemon.metrics().total("predictd_batch_size_count", model=model)

    before = runs()
    call = Call(daemon, model, rows(_ENDLESS_ROWS))
    try:
        daemon.wait_for(lambda: runs() > before, "the first part to run")
        yield
        assert not call.is_answered()
    finally:
        call.cancel()
