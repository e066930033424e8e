"""Real PostgreSQL and MLflow servers on loopback, for tests and benchmarks."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from base64 import b64encode
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import URLError
from urllib.request import Request, urlopen

PASSWORD = "hunter2"
LOGIN_PASSWORD = "s3cret-enough-for-mlflow"
AUTH_CONFIG = f"""[mlflow]
default_permission = READ
database_uri = sqlite:///logins.db
admin_username = admin
admin_password = {LOGIN_PASSWORD}
auth_cache_ttl_seconds = 600
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def postgres_programs():
    """The folder of PostgreSQL's server programs, which Debian keeps off the PATH; or None."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return next((Path(path).parent for path in found if path), None)


class Postgres:
    def __init__(self, folder, durable):
        self.port, self._folder = free_port(), folder
        self._owner = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._owner:
            shutil.chown(folder, self._owner)
        (folder / "password").write_text(PASSWORD)
        self._run("initdb", "data", "--username=lab", "--pwfile=password", "--auth=md5", "-N")
        self._options = f"-p {self.port} -h 127.0.0.1 -k {folder}" + ("" if durable else " -F")

    def start(self):
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", self._options)

    def stop(self):
        """As in a crash: open transactions are lost."""
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def new_database(self, name):
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "lab", name)
        return f"postgresql://lab:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments):
        subprocess.run(
            [postgres_programs() / program, *arguments],
            cwd=self._folder,
            user=self._owner,
            env=os.environ | {"PGPASSWORD": PASSWORD},
            stdout=subprocess.DEVNULL,
            check=True,
        )


@contextmanager
def postgres(durable=False):
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder), durable)
        server.start()
        try:
            yield server
        finally:
            with suppress(subprocess.CalledProcessError):
                server.stop()


def answers(port):
    with suppress(URLError, ConnectionError), urlopen(f"http://127.0.0.1:{port}/health"):
        return True
    return False


class Mlflow:
    def __init__(self, folder, database, logins):
        self._logins = logins
        self.port, self.folder, self._database = free_port(), folder, database
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self):
        command = [sys.executable, "-m", "mlflow", "server", "--workers=1", f"--port={self.port}"]
        quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        settings = {}
        if self._logins:
            command.append("--app-name=basic-auth")
            (self.folder / "auth.ini").write_text(AUTH_CONFIG)
            settings = {
                "MLFLOW_AUTH_CONFIG_PATH": "auth.ini",
                "MLFLOW_FLASK_SERVER_SECRET_KEY": "x",
            }
        log = self.folder / "server.log"
        with log.open("a") as output:
            self.process = subprocess.Popen(
                [*command, f"--backend-store-uri={self._database}"],
                cwd=self.folder,
                env=os.environ | quiet | settings,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        while not answers(self.port):
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.2)

    def add_user(self, name):
        login = b64encode(f"admin:{LOGIN_PASSWORD}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        body = json.dumps({"username": name, "password": LOGIN_PASSWORD}).encode()
        urlopen(Request(f"{self.url}/api/2.0/mlflow/users/create", body, headers)).close()

    def stop(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@contextmanager
def mlflow_server(folder, database="sqlite:///mlflow.db", logins=False):
    """It keeps its artifacts in the folder."""
    server = Mlflow(folder, database, logins)
    try:
        server.start()
        yield server
    finally:
        server.stop()
