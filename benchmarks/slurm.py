"""A search through real Slurm, which loses a job and has both its servers restarted.

scripts/check-slurm [OVERRIDE ...]
"""

import os
import secrets
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import mkdtemp

import servers
from faults import problems

from evosearch.runs.studies import read_study
from evosearch.tracking.store import Store

NAME, TRIALS, JOBS = "on-slurm", 24, 3
EVOSEARCH = sys.executable, "-m", "evosearch"
CONFIG = """
ClusterName=check
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
KillWait=2
# More CPUs than a small machine has, so that all jobs run at once.
SlurmdParameters=config_overrides
NodeName=localhost CPUs={jobs}
PartitionName=all Nodes=ALL Default=YES
"""


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def until(condition, command=None):
    while not condition():
        if command and command.poll() is not None:
            sys.exit(f"{command.args} ended too early, with status {command.returncode}.")
        time.sleep(0.5)


@contextmanager
def slurm(folder):
    for name in "state", "spool":
        (folder / name).mkdir(parents=True)
    key = folder / "munge.key"
    key.touch(0o600)
    key.write_bytes(secrets.token_bytes(128))
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, jobs=JOBS))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    files = [f"--{name}={folder}/munge.{name}" for name in ("socket", "pid-file", "seed-file")]
    with ExitStack() as running:
        for command in (
            ["munged", "--foreground", "--force", f"--key-file={key}", *files],
            ["slurmctld", "-D"],
            ["slurmd", "-D"],
        ):
            log = running.enter_context((folder / f"{command[0]}.log").open("w"))
            daemon = running.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            running.callback(daemon.terminate)
            until((folder / "munge.socket").exists, daemon)
        until(lambda: output("sinfo", "-h", "-o", "%t") == ["idle"], daemon)
        try:
            yield
        finally:
            output("scancel", "--partition=all")
            until(lambda: not output("squeue", "-h"))


def check(database, mlflow, overrides):
    """Gives the problems found."""
    storage, store = database.new_database("optuna"), Store()
    search = f"search.name={NAME}", f"search.trials={TRIALS}", f"search.storage={storage}"
    launch = "hydra/launcher=submitit_slurm", f"workers={JOBS}"

    def trials(state):
        return store.find(study=NAME, role="trial", state=state)

    with subprocess.Popen([*EVOSEARCH, "-m", "search=hybrid", *search, *launch, *overrides]) as run:
        until(lambda: len(trials("complete")) >= 3 and len(trials("running")) == JOBS, run)
        job = output("squeue", "-h", "--states=running", "-o", "%i")[0]
        print(f"== Cancelling job {job}", flush=True)
        subprocess.run(["scancel", job], check=True)

        until(lambda: len(trials("complete")) >= 8, run)
        print("== Killing PostgreSQL and the MLflow server, and starting them again", flush=True)
        for server in mlflow, database:
            server.stop()
        for server in database, mlflow:
            server.start()
    if run.returncode:
        return [f"the search ended with status {run.returncode}"]

    study = read_study(store, NAME)
    found = problems(store, study, TRIALS, storage)
    if len(store.find(study=NAME, role="winner")) != 1:
        found.append("the selection did not run exactly once")
    retried = [t.number for t in study.trials if int(t.run.tags.get("evosearch.interruptions", 0))]
    print(f"== Trials that another job took over in training: {retried}", flush=True)
    if any(trial.state == "failed" for trial in study.trials):
        found.append("a trial failed")
    if subprocess.run([*EVOSEARCH, "reproduce", NAME], cwd=mkdtemp(dir=".")).returncode:
        found.append("the winner did not reproduce")
    return found


def main():
    root = Path(mkdtemp(prefix="evosearch-slurm-"))
    for name in "server", "work":
        (root / name).mkdir()
    os.chdir(root / "work")
    print(f"== Logs are in {root}", flush=True)
    with (
        servers.postgres(durable=True) as database,
        servers.mlflow_server(root / "server", database.new_database("mlflow")) as mlflow,
        slurm(root / "slurm"),
    ):
        os.environ["MLFLOW_TRACKING_URI"] = mlflow.url
        found = check(database, mlflow, sys.argv[1:])
    print("\n".join(found) or f"== Exactly {TRIALS} trials and one winner, which reproduces.")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
