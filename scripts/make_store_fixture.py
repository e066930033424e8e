"""Archives a store and an export of the current format, for all later versions to open.

Run it after raising artifacts.FORMAT, and keep the archives of the older formats.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from evosearch.tracking.artifacts import FORMAT
from evosearch.tracking.internals import replace_prefix

CHECKOUT = Path(__file__).resolve().parents[1]
ARCHIVE = CHECKOUT / f"tests/tracking/formats/{FORMAT}.tar.xz"
TINY = ["env=cartpole", "budget.steps=40000", "test.episodes=5", "workers=1"]
STUDY = ["search=hybrid", "search.name=tiny", "search.trials=5"]


def fill(folder: Path) -> None:
    environment = os.environ | {"LOGNAME": "someone", "MLFLOW_TRACKING_URI": ""}
    for arguments in (["-m", *STUDY, *TINY], [*TINY, "init=tiny"], ["export", "tiny", "../export"]):
        command = [sys.executable, "-m", "evosearch", *arguments]
        subprocess.run(command, cwd=folder, env=environment, check=True)


def make_portable(root: Path) -> None:
    """Drops what is large and never read back, and the paths of this machine."""
    shutil.rmtree(root / "export/figures")
    for path in [*root.rglob("report.html"), *root.rglob("*.lock")]:
        path.unlink()
    with closing(sqlite3.connect(root / "store/mlflow.db")) as connection:
        replace_prefix(connection, root.as_uri(), "file:///elsewhere")
        connection.commit()
        connection.execute("VACUUM")
    for path in filter(Path.is_file, root.rglob("*")):
        for place in (root, CHECKOUT, sys.prefix):
            if os.fsencode(place) in path.read_bytes():
                sys.exit(f"{path.relative_to(root)} holds the path {place}")


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        (root / "store").mkdir()
        fill(root / "store")
        make_portable(root)
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            archive.add(root, ".", filter=without_owner)
    print(f"Wrote {ARCHIVE}, {ARCHIVE.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
