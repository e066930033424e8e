"""A run as one folder that stands without the store."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

from evosearch.config.files import experiment_yaml
from evosearch.core.secrets import redact_files
from evosearch.errors import UserError
from evosearch.provenance import snapshot, versions
from evosearch.reporting.figures import write_figures
from evosearch.reporting.report import write_report, write_run_report
from evosearch.reporting.tables import write_tables
from evosearch.reporting.verdict import noise_of
from evosearch.results.records import RunRecord
from evosearch.runs import refs
from evosearch.runs.stored_env import parents_file
from evosearch.runs.studies import find_study, study_of
from evosearch.tracking import artifacts
from evosearch.tracking.errors import disk_errors
from evosearch.tracking.store import Store

_REPORT = "report.html"


def export(ref: str | Path, folder: str | Path) -> RunRecord:
    """Gives the record of the exported run, as `folder` now holds it."""
    target = Path(folder).expanduser().resolve()
    with disk_errors(target):
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise UserError(f"{folder} exists and is not an empty folder. Export to a new one.")
    record = refs.resolve(ref)
    source = record.folder()
    result = artifacts.read_result(source)
    # Drawn elsewhere first, so that a failure leaves nothing in the way of a second try.
    with disk_errors(target), tempfile.TemporaryDirectory() as scratch:
        draft = Path(shutil.copytree(source, Path(scratch, "export")))
        if refs.exported_folder(ref) is None:
            # Written anew, since older versions stored secrets in them.
            artifacts.write_inputs(result.settings, artifacts.read_start(source), draft)
            result.policy.write(draft / artifacts.POLICY)
            (draft / "experiment.yaml").write_text(experiment_yaml(result.settings), "utf-8")
            write_tables(result, draft)
            write_figures(result, draft / "figures", noise_of(record))
            _write_report(record, draft / _REPORT)
            refs.write_record(record, draft)
            redact_files(draft)
            snapshot.unpack_data(draft, partial(parents_file, record), draft / snapshot.DATA)
            for archive in draft.glob("data-*.zip"):
                archive.unlink()
        shutil.copytree(draft, target, dirs_exist_ok=True)
    return refs.read_record(target)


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
