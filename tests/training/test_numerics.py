"""The guard on numerics versions: other weights for the same settings need another version."""

import golden_weights
import pytest

from evosearch.config.compose import compose
from evosearch.core import numerics
from evosearch.dynamics.registry import builtin_task
from evosearch.settings.stock import stock_task


@pytest.mark.parametrize("case", golden_weights.CASES)
def test_weights_change_only_with_the_numerics_version(case):
    record = golden_weights.recorded()
    then, now = record["cases"][case], golden_weights.measure(case)
    assert now["numerics version"] == then["numerics version"], "Run golden_weights.py."
    exactly = record["platform"] == golden_weights.platform()
    assert not golden_weights.has_changed(then, now, exactly=exactly), (
        f"{case} trains to other weights. If that is meant, see {numerics.__name__}."
    )


def test_the_guard_sees_a_small_change_on_any_cpu():
    then = golden_weights.recorded()["cases"]["env=pendulum"]
    now = golden_weights.measure("env=pendulum +env.kwargs.g=10.1")
    assert golden_weights.has_changed(then, now, exactly=False)


def test_each_compiled_task_has_a_version_of_its_own_and_is_guarded(monkeypatch):
    guarded = {golden_weights.settings_of(case).env.id for case in golden_weights.CASES}
    compiled = {env_id for env_id in guarded if builtin_task(env_id, {})}
    assert compiled == numerics.REVISIONS.keys() - {None}

    before = {env_id: numerics.numerics_version(env_id) for env_id in guarded}
    monkeypatch.setitem(numerics.REVISIONS, "Pendulum-v1", 99)
    changed = [env_id for env_id in guarded if numerics.numerics_version(env_id) != before[env_id]]
    assert changed == ["Pendulum-v1"]


@pytest.mark.parametrize(
    "change",
    [
        {"env.wrappers": [{"_target_": "gymnasium.wrappers:TimeAwareObservation"}]},
        {"policy": {"name": "module", "_target_": "own_networks:Plain"}},
    ],
)
def test_a_wrapper_or_a_module_puts_a_task_under_the_version_of_other_envs(change):
    settings = compose("env=lunar_lander")
    assert stock_task(settings) == "LunarLander-v3"
    assert stock_task(settings.replace(change)) is None
