"""The commands that only read a store. None of them creates one."""

from pathlib import Path
from typing import TYPE_CHECKING

from evosearch.errors import UserError
from evosearch.provenance.snapshot import DATA, SOURCE
from evosearch.reporting import text
from evosearch.reporting.grids.groups import Grid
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


def list_runs(ref: str | None, rows: str | None, format: "Format") -> None:
    from evosearch.reporting.grids.findings import print_rows
    from evosearch.reporting.listing import print_runs, print_trials

    store, record = Store(create=False), None if ref is None else refs.find(ref)
    if record and record.role == "grid":
        print_rows(Grid.of(refs.runs_of(record)), rows, format)
    elif rows:
        raise UserError("--rows needs a grid, by its name or its id.")
    elif record is None:
        runs = store.find()
        shown = as_recorded(store, runs, parents=runs)
        print_runs([run for run in shown if run.role not in ("trial", "finalist")], format)
    elif (
        record.study is not None and (parent := refs.subject(store, record.run_id)).role == "study"
    ):
        print_trials(study_of(store, parent), format)
    else:
        print_runs([record], format)


def report(ref: str, output: Path | None) -> None:
    from evosearch.reporting.grids import documents
    from evosearch.reporting.report import write_report, write_run_report

    if output and output.suffix.lower() not in (".html", ".htm"):
        raise UserError(
            f"A report is an HTML page, so {output} should end in .html. For a PDF, print it from "
            "a browser."
        )
    record = refs.find(ref)
    path = output or Path(f"report-{text.short_ref(record.run_id)}.html")
    with disk_errors(path):
        if record.role == "study":
            write_report(study_of(Store(create=False), record), path)
        elif record.role == "grid":
            documents.write_report(record, Grid.of(refs.runs_of(record)), path)
        else:
            write_run_report(record, path)
    text.say(f"Report: {path.absolute()}")


def compare(runs: list[str], output: Path) -> None:
    from evosearch.reporting.compare import compare
    from evosearch.reporting.grids import documents

    subjects = [(record, refs.runs_of(record)) for record in map(refs.find, runs)]
    with disk_errors(output):
        if any(record.role == "grid" or len(parts) > 1 for record, parts in subjects):
            documents.compare(subjects, output)
        else:
            compare([run for _, (run,) in subjects], output)


def export(ref: str, folder: Path, onnx: bool, trust_source: bool) -> None:
    from evosearch.runs.export import ONNX, export, still_needed

    record = export(ref, folder, onnx=onnx, trust_source=trust_source)
    if record.role == "grid":
        text.say(
            f"Exported {record.name} to {folder}: report.html, table.tex, CSV, JSON, figures/."
        )
        text.say(f"Each folder in {folder / refs.RUNS} is a REF that needs no store.")
        return
    trust = ["--trust-source"] if (folder / SOURCE).is_dir() or (folder / DATA).is_dir() else []
    text.say(f"Exported {record.run_id} to {folder}")
    if onnx:
        text.say(f"{folder / ONNX} is the whole policy, and needs only an ONNX runtime.")
    if needs := still_needed(folder):
        text.say("The folder does not hold these, which it needs:\n  " + "\n  ".join(needs))
    text.say(f"{'Wherever they are' if needs else 'Anywhere'}, with no store:")
    for action in ("evaluate", "reproduce"):
        text.say(f"  {text.command(action, str(folder), *trust)}", "cyan")
