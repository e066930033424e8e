import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_studies import TINY

from evosearch.config.compose import Recipe
from evosearch.core import numerics
from evosearch.errors import UserError
from evosearch.sweeps.plan import effective, make_plan
from evosearch.tracking.store import Store
from evosearch.tuning.space import read_space

HYBRID = {"de.mutation_factor", "de.crossover_probability", "l2_decay", "switchover"}


@pytest.fixture
def plan(tmp_path):
    def make(*overrides, sweeps=(), search="hybrid", **values):
        recipe = Recipe((f"search={search}", *TINY, *overrides), values)
        return make_plan(Store(tmp_path, create=False), recipe, sweeps)

    yield make
    assert not list(tmp_path.glob("ml*"))


def values_of(sweep):
    (dimension,) = read_space({}, [sweep])
    return [dimension.nth(index) for index in range(dimension.count)]


@pytest.mark.parametrize(
    ("sweep", "values"),
    [
        ("x=range(0,1,0.25)", [0, 0.25, 0.5, 0.75]),
        ("x=range(0.1,0.4,0.1)", [0.1, 0.2, 0.3]),
        ("x=int(interval(2,4))", [2, 3, 4]),
        ("x=a,'b,c',null,1", ["a", "b,c", None, 1]),
        ("x=[8],[16,16]", [[8], [16, 16]]),
        ("switchover=interval(0,1)", [step / 10 for step in range(11)]),
    ],
)
def test_sweeps_mean_what_they_mean_in_hydra(sweep, values):
    assert values_of(sweep) == values
    ((key, stored),) = read_space({}, [sweep]).texts.items()
    assert values_of(f"{key}={stored}") == values


@given(st.integers(-50, 50), st.integers(1, 100), st.integers(1, 20))
def test_ranges_are_pythons(start, length, step):
    stop = start + length
    assert values_of(f"x=range({start},{stop},{step})") == list(range(start, stop, step))


@given(st.floats(0, 1))
def test_a_log_scale_is_even_in_the_exponent(position):
    (dimension,) = read_space({"x": "tag(log, interval(1e-4, 1))"})
    assert dimension.at(position) == pytest.approx(10 ** (4 * position - 4))
    assert dimension.holds(dimension.at(position))


def test_yaml_may_nest_keys_list_choices_and_take_keys_out():
    space = read_space({"nes": {"sigma": [0.1, 0.2]}, "l2_decay": None})
    assert space.texts == {"nes.sigma": "0.1,0.2"}


def test_a_sweep_adds_to_the_space_and_a_value_pins_a_key(plan):
    made = plan("l2_decay=0", sweeps=["nes.sigma=tag(log,interval(0.02,0.5))"])
    assert made.scheduler.space.texts.keys() == HYBRID - {"l2_decay"} | {"nes.sigma"}
    assert made.recipe.settings({"switchover": 0.5}).l2_decay == 0
    assert "switchover" not in plan(switchover=0.5).scheduler.space.texts


def test_wide_adds_to_hybrid():
    wide = Recipe(("search=wide",)).search()
    assert read_space(wide.space).texts.keys() > HYBRID | {"nes.sigma", "de.population_size"}


def test_references_come_first_from_their_literal_configs(plan):
    made = plan("l2_decay=0", "search.enqueue=[{switchover:0.35,nes:{sigma:0.3}}]")
    assert [queued.reference for queued in made.scheduler.queue] == [
        "defaults",
        "DE alone",
        "NES alone",
        None,
    ]
    defaults, de, nes, enqueued = (
        made.recipe.settings(queued.params) for queued in made.scheduler.queue
    )
    assert defaults == made.settings
    assert de == defaults.replace({"switchover": 1})
    assert nes == defaults.replace({"switchover": 0})
    assert enqueued == defaults.replace({"switchover": 0.35, "nes.sigma": 0.3})
    assert [queued.reference for queued in plan("switchover=0.5").scheduler.queue] == ["defaults"]


def test_keys_without_effect_are_left_out(plan):
    made = plan(
        "policy=mlp", sweeps=["de=best1bin,shade", "policy=mlp,linear", "policy.hidden=[4],[8]"]
    )
    drawn = {"switchover": 0.5, "de": "best1bin", "de.mutation_factor": 0.7, "policy.hidden": [4]}

    def left(**changes):
        return effective(made.recipe, made.scheduler.space, drawn | changes).keys()

    assert left() >= drawn.keys()
    assert not {"de", "de.mutation_factor", "de.crossover_probability"} & left(switchover=0.0)
    assert "de.mutation_factor" not in left(de="shade")
    assert "policy.hidden" not in left(policy="linear")


def test_a_trial_has_a_share_of_the_budget_and_a_seed_of_its_own(plan):
    made = plan("budget.generations=10", "search.trial_share=0.5", "seed=7")
    first = made.scheduler.next_trial([])
    settings = made.trial_settings(first)
    assert (settings.budget.steps, settings.budget.generations, settings.repeats) == (200, 5, 1)
    assert (
        len({7, settings.seed, made.trial_settings(made.scheduler.next_trial([first])).seed}) == 3
    )


def test_a_grid_ends_when_its_distinct_points_do(plan):
    sweeps = ["switchover=0,0.5", "de.mutation_factor=0.3,0.6"]
    made = plan("search.sampler=grid", search="custom", sweeps=sweeps)
    # Without DE the two factors are one point, which is also the reference NES alone.
    assert made.search.trials == len(made.scheduler.queue) == 3 + 2


def test_the_name_follows_what_affects_results_and_nothing_else(plan, monkeypatch):
    name = plan().name
    assert re.fullmatch("Dial-[0-9a-f]{8}", name)
    same = ("search.trials=7", "search.timeout=60", "workers=5", "search.storage=elsewhere.log")
    assert plan(*same, "backend=gymnasium").name == name
    changes = ("seed=1", "nes.sigma=0.11", "search.sampler=random", "search.trial_share=0.5")
    names = [plan(change).name for change in (*changes, "search.objective=auc")]
    names.append(plan(sweeps=["l2_decay=0,0.1"]).name)
    monkeypatch.setattr(numerics, "TRAINER", numerics.TRAINER + 1)
    assert len({name, *names, plan().name}) == len(names) + 2


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("budget.steps=100,200", "budget.steps cannot be searched"),
        ("env.max_episode_steps=1,2", "env.max_episode_steps cannot be searched"),
        ("repeats=1,2", "repeats cannot be searched"),
        ("validation.episodes=1,2", "validation.episodes cannot be searched"),
        ("test.episodes=1,2", "test.episodes cannot be searched"),
        ("search.trials=1,2", "search.trials cannot be searched"),
        ("nes.sigma=interval(0.5,0.1)", "lower one first"),
        ("nes.population_size=range(64,8)", "lower bound first"),
        ("nes.sigma=tag(lgo,interval(0.1,0.5))", "unknown tag 'lgo'"),
        ("l2_decay=tag(log,interval(0,0.5))", "bounds above 0"),
        ("nes.sigma=tag(log,choice(0.1,0.2))", "no scale"),
        ("nes.sigm=interval(0.1,0.5)", "Did you mean nes.sigma"),
        ("de.crossover_probability=interval(0.5,1.5)", "less than or equal to 1"),
        ("de.population_size=interval(8,64)", "integer"),
        ("de=best1bin,bst2bin", "best2bin"),
        ("de=interval(0,1)", "names of options"),
    ],
)
def test_bad_sweeps_are_refused(plan, sweep, message):
    with pytest.raises(UserError, match=message):
        plan(sweeps=[sweep])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["search.sampler=grid"], "cannot list de.mutation_factor"),
        (["search.objective=pareto"], "env.threshold"),
        (["search.objective=pareto", "env.threshold=0", "search.sampler=cmaes"], "one objective"),
        (["search.finalists=1"], "search.finalists no longer exists"),
        (["+search.pruner=none"], "search.pruner no longer exists"),
        (["search.enqueue=[{budget.steps:5}]"], "budget.steps cannot be searched"),
        (["search.enqueue=[{switchover:2}]"], "search.enqueue: switchover=2"),
        (["search.enqueue=[{l2_decay:0.1}]", "l2_decay=0"], "pinned"),
        (["search.from=nothing"], "Cannot find 'nothing'"),
        (["search.final_repeats=4"], "search.final_repeats"),
        (["search=custom"], "nothing to search"),
        (["search.space.switchover=0.5"], "not a range"),
    ],
)
def test_bad_searches_are_refused(plan, overrides, message):
    with pytest.raises(UserError, match=message):
        plan(*overrides)


def test_a_tuple_is_refused_as_it_could_be_bounds_or_choices():
    with pytest.raises(UserError, match="bounds or choices"):
        read_space({"nes.sigma": (0.1, 0.3)})


def test_the_defaults_name_their_option_of_a_searched_group(plan):
    made = plan(
        "search.sampler=grid", "switchover=0.5", search="custom", sweeps=["de=best1bin,shade"]
    )
    assert [trial.params for trial in made.scheduler.queue] == [{"de": "best1bin"}, {"de": "shade"}]
