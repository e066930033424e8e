"""The commands that only read a store. None of them creates one."""

from pathlib import Path
from typing import TYPE_CHECKING

from evosearch.errors import UserError
from evosearch.provenance.snapshot import DATA, SOURCE
from evosearch.reporting import text
from evosearch.runs import refs
from evosearch.runs.studies import as_recorded, study_of
from evosearch.tracking.errors import disk_errors
from evosearch.tracking.store import Store

if TYPE_CHECKING:
    from evosearch.reporting.listing import Format


def ui(ref: str | None, port: int | None) -> None:
    from evosearch.tracking.ui.server import serve

    store = Store(create=False)
    if ref is not None and refs.exported_folder(ref):
        ref = refs.resolve(ref).run_id
    serve(store, refs.subject(store, ref), port)


def list_runs(study: str | None, format: "Format") -> None:
    from evosearch.reporting.listing import print_runs, print_trials

    store = Store(create=False)
    if study is None:
        runs = store.find()
        shown = as_recorded(store, runs, parents=runs)
        print_runs([run for run in shown if run.role not in ("trial", "finalist")], format)
        return
    record = refs.lookup(store, study)
    if record.study is not None and (parent := refs.subject(store, record.run_id)).role == "study":
        print_trials(study_of(store, parent), format)
    else:
        print_runs(store.find(parent=record.run_id) or [record], format)


def report(ref: str, output: Path | None) -> None:
    from evosearch.reporting.report import write_report, write_run_report

    if output and output.suffix.lower() not in (".html", ".htm"):
        raise UserError(
            f"A report is an HTML page, so {output} should end in .html. For a PDF, print it from "
            "a browser."
        )
    exported = refs.exported_folder(ref)
    record = refs.read_record(exported) if exported else refs.lookup(Store(create=False), ref)
    if record.role == "grid":
        raise UserError(f"A grid has no report. `{text.command('list', ref)}` shows its runs.")
    path = output or Path(f"report-{text.short_ref(record.run_id)}.html")
    with disk_errors(path):
        if record.role == "study":
            write_report(study_of(Store(create=False), record), path)
        else:
            write_run_report(record, path)
    text.say(f"Report: {path.absolute()}")


def compare(runs: list[str], output: Path) -> None:
    from evosearch.reporting.compare import compare

    records = [refs.resolve(ref) for ref in runs]
    with disk_errors(output):
        compare(records, output)


def export(ref: str, folder: Path) -> None:
    from evosearch.runs.export import export, still_needed

    record = export(ref, folder)
    trust = ["--trust-source"] if (folder / SOURCE).is_dir() or (folder / DATA).is_dir() else []
    text.say(f"Exported {record.run_id} to {folder}")
    if needs := still_needed(folder):
        text.say("The folder does not hold these, which it needs:\n  " + "\n  ".join(needs))
    text.say(f"{'Wherever they are' if needs else 'Anywhere'}, with no store:")
    for action in ("evaluate", "reproduce"):
        text.say(f"  {text.command(action, str(folder), *trust)}", "cyan")
