"""A run or a grid as one folder that stands without the store."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

from evosearch.config.files import experiment_yaml
from evosearch.core.secrets import redact_files
from evosearch.errors import UserError
from evosearch.provenance import snapshot, versions
from evosearch.reporting.figures import write_figures
from evosearch.reporting.grids import documents
from evosearch.reporting.grids import figures as grid_figures
from evosearch.reporting.grids.groups import Grid
from evosearch.reporting.report import write_report, write_run_report
from evosearch.reporting.tables import write_tables
from evosearch.reporting.verdict import noise_of
from evosearch.results.records import RunRecord
from evosearch.results.training import Result
from evosearch.runs import refs
from evosearch.runs.reproduction import Original
from evosearch.runs.stored_env import parents_file
from evosearch.runs.studies import find_study, study_of
from evosearch.tracking import artifacts
from evosearch.tracking.errors import disk_errors
from evosearch.tracking.store import Store

ONNX = "policy.onnx"
_REPORT = "report.html"


def export(
    ref: str | Path, folder: str | Path, *, onnx: bool = False, trust_source: bool = False
) -> RunRecord:
    """Gives the record of the exported run, as `folder` now holds it."""
    target = Path(folder).expanduser().resolve()
    with disk_errors(target):
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise UserError(f"{folder} exists and is not an empty folder. Export to a new one.")
    record = refs.resolve(ref)
    # Drawn elsewhere first, so that a failure leaves nothing in the way of a second try.
    with disk_errors(target), tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, "export")
        if onnx:  # First, since it is what may be refused.
            _write_onnx(Original(record), Path(scratch, ONNX), trust_source)
        if refs.exported_folder(ref):
            shutil.copytree(record.folder(), draft, symlinks=record.role == "grid")
        elif record.role == "grid":
            _write_grid(record, draft)
        else:
            _write_run(record, draft)
        if onnx:
            Path(scratch, ONNX).replace(draft / ONNX)
        shutil.copytree(draft, target, symlinks=True, dirs_exist_ok=True)
    return refs.read_record(target)


def _write_onnx(original: Original, path: Path, trust_source: bool) -> None:
    policy = original.result.policy
    from evosearch.policies.onnx_file import write_onnx  # brings torch

    with original.code(trust_source):
        write_onnx(policy, path)


def _write_run(record: RunRecord, folder: Path) -> None:
    result = _copy_result(record, folder)
    write_figures(result, folder / "figures", noise_of(record))
    _write_report(record, folder / _REPORT)
    redact_files(folder)
    _unpack_data(record, folder)


def _write_grid(parent: RunRecord, folder: Path) -> None:
    """The runs come without figures of their own, which would take seconds for each."""
    grid = Grid.of(refs.runs_of(parent))
    places = {run.run_id: folder / refs.RUNS / run.run_id for run in grid.records}
    for run in grid.records:
        if run.state == "complete":
            _copy_result(run, places[run.run_id])
        else:
            places[run.run_id].mkdir(parents=True)
            refs.write_record(run, places[run.run_id])
    refs.write_record(parent, folder)
    documents.write_tables(grid, folder)
    documents.write_report(parent, grid, folder / _REPORT)
    grid_figures.write_figures(grid, folder / "figures")
    redact_files(folder)
    unpacked: dict[bytes, str] = {}
    for run in grid.records:
        if (manifest := places[run.run_id] / snapshot.MANIFEST).exists():
            first = unpacked.setdefault(manifest.read_bytes(), run.run_id)
            if first == run.run_id:
                _unpack_data(run, places[first])
            elif (places[first] / snapshot.DATA).is_dir():  # One copy serves all who had that data.
                (places[run.run_id] / snapshot.DATA).symlink_to(Path("..", first, snapshot.DATA))


def _copy_result(record: RunRecord, folder: Path) -> Result:
    source = record.folder()
    result = artifacts.read_result(source)
    shutil.copytree(source, folder)
    # Written anew, since older versions stored secrets in them.
    artifacts.write_inputs(result.settings, artifacts.read_start(source), folder)
    result.policy.write(folder / artifacts.POLICY)
    (folder / "experiment.yaml").write_text(experiment_yaml(result.settings), "utf-8")
    write_tables(result, folder)
    refs.write_record(record, folder)
    return result


def _unpack_data(record: RunRecord, folder: Path) -> None:
    snapshot.unpack_data(folder, partial(parents_file, record), folder / snapshot.DATA)
    for archive in folder.glob("data-*.zip"):
        archive.unlink()


def still_needed(folder: Path) -> list[str]:
    """What an exported folder does not hold, and its env needs."""
    return [*versions.unstored(folder), *snapshot.lacking(folder, folder / snapshot.DATA).values()]


def _write_report(record: RunRecord, path: Path) -> None:
    """A study's newest winner takes the study's report with it."""
    if record.role == "winner" and record.study is not None:
        store = Store(create=False)
        if parent := find_study(store, record.study):  # It may have been deleted in the UI.
            study = study_of(store, parent)
            if study.selections and study.selections[-1].winner.run_id == record.run_id:
                write_report(study, path)
                return
    write_run_report(record, path)
