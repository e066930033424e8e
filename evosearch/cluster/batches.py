"""The jobs of one launch: whether any is left, and how they stop."""

import getpass
import logging
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress

import psutil
from hydra.plugins.launcher import Launcher

from evosearch.core.processes import is_alive

log = logging.getLogger(__name__)

ASK_SECONDS = 1.0
_GOODBYE_SECONDS = 30.0


class Batch(ABC):
    """Launches in a thread, since a launcher blocks: for ever, if it never hears of a job's end."""

    def __init__(self, launcher: Launcher, jobs: int) -> None:
        self.errors: list[BaseException] = []
        self._thread = threading.Thread(target=self._launch, args=(launcher, jobs), daemon=True)
        self._thread.start()

    @abstractmethod
    def is_over(self, patience: float) -> bool:
        """Asked while no job is at work: whether none will start either."""

    @abstractmethod
    def interrupt(self) -> None:
        """The command was told to stop."""

    def close(self) -> None:
        for error in self.errors:
            log.warning("A job ended early: %s", str(error).partition("\n")[0])

    def _launch(self, launcher: Launcher, jobs: int) -> None:
        try:
            returns = launcher.launch([[] for _ in range(jobs)], initial_job_idx=0)
        except BaseException as error:
            self.errors.append(error)
            return
        for returned in returns:
            try:
                _ = returned.return_value  # raises what the job raised
            except BaseException as error:
                self.errors.append(error)


class LocalBatch(Batch):
    def is_over(self, patience: float) -> bool:
        return not self._thread.is_alive()

    def interrupt(self) -> None:
        """Kills them, so that the command leaves last and records what was stopped."""
        jobs = []
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if "resource_tracker" not in " ".join(child.cmdline()):  # it tidies up after them
                    child.kill()
                    jobs.append(child)
        while any(map(is_alive, jobs)):
            time.sleep(0.01)

    def close(self) -> None:
        self._thread.join(_GOODBYE_SECONDS)
        super().close()


class SlurmBatch(Batch):
    """Asks Slurm itself. submitit gives up at the first job that it loses, while others may be
    queued, and without Slurm's accounting it never learns of a cancelled one."""

    def __init__(self, launcher: Launcher, jobs: int, name: str) -> None:
        super().__init__(launcher, jobs)
        self._name = name
        self._asked = time.monotonic()
        self._has_seen_the_end = False

    def is_over(self, patience: float) -> bool:
        has_just_ended = not (self._thread.is_alive() or self._has_seen_the_end)
        if not has_just_ended and time.monotonic() - self._asked < patience:
            return False
        self._asked = time.monotonic()
        self._has_seen_the_end |= has_just_ended
        command = ["squeue", "--noheader", f"--user={getpass.getuser()}", f"--name={self._name}"]
        try:
            queue = subprocess.run(command, capture_output=True, check=False)
        except FileNotFoundError:  # no Slurm here, which the launcher's own error says
            return self._has_seen_the_end
        return queue.returncode == 0 and not queue.stdout

    def interrupt(self) -> None:
        log.warning(
            "Slurm's jobs go on, and will finish the work. `scancel --name=%s` stops them.",
            self._name,
        )
