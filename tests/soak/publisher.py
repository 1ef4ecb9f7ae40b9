"""Changes and damages the models' files while they are in service."""

import os
import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from harness.daemon import PATIENCE_SECONDS

from .clients import Client
from .clock import Clock
from .formats import Files
from .ledger import ABSENT, Ledger, Model, Release, Role, weights_of
from .networks import write

POLL_SECONDS = 0.1
# Enough for the daemon to see a change, let it settle and try it, unless it is starved.
_NOTICE_SECONDS = 4 * POLL_SECONDS


def truncate(path: Path) -> None:
    os.truncate(path, path.stat().st_size // 2)


def empty(path: Path) -> None:
    os.truncate(path, 0)


def garble(path: Path) -> None:
    """A byte shorter: a file of bare weights that kept its size would be a sound model."""
    path.write_bytes(b"\xff" * (path.stat().st_size - 1))


def delete(path: Path) -> None:
    path.unlink()


DAMAGE = [truncate, empty, garble, delete]


def files_of(model: Model) -> Files:
    """Those of its latest release."""
    return model.network.files(weights_of(model.network, model.releases[-1].seed))


def folder_of(repository: Path, model: Model) -> Path:
    return repository / model.name / str(model.releases[-1].version)


class Publisher:
    """Belongs to one thread. Each change returns once the daemon answers as it should after it."""

    def __init__(
        self,
        repository: Path,
        ledger: Ledger,
        client: Client,
        random: np.random.Generator,
        clock: Clock,
    ) -> None:
        self._repository = repository
        self._ledger = ledger
        self._client = client
        self._random = random
        self._clock = clock
        self._turn = 0

    def change_one(self, models: Sequence[Model]) -> None:
        changes = [
            (Role.OVERWRITTEN, self._overwrite, "overwritten in place"),
            (Role.VERSIONED, self._roll_out, "new version"),
            (Role.OVERWRITTEN, self._damage, "damaged, then replaced"),
            (Role.VERSIONED, self._roll_back, "new version, then rolled back"),
            (Role.VERSIONED, self._roll_out_broken, "broken new version"),
            (Role.VERSIONED, self._remove, "removed, then restored"),
        ]
        role, change, event = changes[self._turn % len(changes)]
        self._turn += 1
        candidates = [model for model in models if model.role is role]
        change(candidates[self._random.integers(len(candidates))])
        self._ledger.note(event)

    def _ask_until(self, model: Model, condition: Callable[[], bool], what: str) -> None:
        def holds() -> bool:
            self._client.ask(model)
            time.sleep(POLL_SECONDS / 2)
            return bool(self._ledger.faults) or condition()

        assert self._clock.wait_until(holds, PATIENCE_SECONDS), f"{model.name} never {what}"

    def _await_latest(self, model: Model) -> None:
        latest = len(model.releases) - 1
        self._ask_until(model, lambda: model.newest_seen == latest, f"served {model.releases[-1]}")

    def _release(self, model: Model, version: int) -> None:
        model.releases.append(Release(version, seed=len(model.releases)))
        write(folder_of(self._repository, model), files_of(model))
        self._await_latest(model)

    def _release_next_version(self, model: Model) -> None:
        self._release(model, max(release.version for release in model.releases) + 1)

    def _damage_a_file(self, folder: Path) -> None:
        paths = sorted(folder.iterdir())
        DAMAGE[self._random.integers(len(DAMAGE))](paths[self._random.integers(len(paths))])

    def _keep_asking(self, model: Model) -> None:
        end = self._clock.now() + _NOTICE_SECONDS
        self._ask_until(model, lambda: self._clock.now() > end, "answered")

    def _overwrite(self, model: Model) -> None:
        self._release(model, version=1)

    def _damage(self, model: Model) -> None:
        self._damage_a_file(folder_of(self._repository, model))
        self._keep_asking(model)
        self._overwrite(model)

    def _roll_out(self, model: Model) -> None:
        old = folder_of(self._repository, model)
        self._release_next_version(model)
        shutil.rmtree(old)

    def _roll_back(self, model: Model) -> None:
        old = model.releases[-1]
        self._release_next_version(model)
        new = folder_of(self._repository, model)
        model.releases.append(old)
        shutil.rmtree(new)
        self._await_latest(model)

    def _roll_out_broken(self, model: Model) -> None:
        staged = self._repository / ".staged"
        write(staged, files_of(model))
        self._damage_a_file(staged)
        broken = staged.rename(self._repository / model.name / str(model.releases[-1].version + 1))
        self._keep_asking(model)
        shutil.rmtree(broken)

    def _remove(self, model: Model) -> None:
        def refusals() -> int:
            return self._ledger.outcomes[model, ABSENT]

        before = refusals()
        model.comings_and_goings += 1
        shutil.rmtree(self._repository / model.name)
        self._ask_until(model, lambda: refusals() > before, "went")
        self._release_next_version(model)
        model.comings_and_goings += 1
