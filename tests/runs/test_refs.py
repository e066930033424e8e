import pytest
from stored_results import log_run, make_result

from evosearch.errors import UserError
from evosearch.runs import refs


def test_a_ref_is_an_id_or_a_prefix_and_a_study_needs_a_winner(store):
    result = make_result()
    store.start(result.settings, "study", "night", study="night")
    with pytest.raises(UserError, match="no winner yet"):
        refs.resolve_in(store, "night")
    run_id = log_run(store, result)
    assert refs.resolve_in(store, run_id).run_id == run_id
    assert refs.resolve_in(store, run_id[:8]).run_id == run_id
    for unknown in ("day", "", "%", "f" * 32):
        with pytest.raises(UserError, match="evosearch list"):
            refs.resolve_in(store, unknown)


def test_a_name_that_also_starts_another_runs_id_is_refused(store):
    first = log_run(store, make_result())
    second = log_run(store, make_result(), name=first[:6])
    with pytest.raises(UserError, match=f"name of the run {second}, and the start of the id"):
        refs.lookup(store, first[:6])
    assert refs.lookup(store, first[:7]).run_id == first
