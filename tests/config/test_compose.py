import pickle
from importlib.resources import files

import gymnasium
import hydra
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evosearch.config.compose import Recipe, compose
from evosearch.config.files import experiment_yaml, from_yaml, to_yaml
from evosearch.errors import UserError

CONF = files("evosearch.conf")
OPTIONS = [
    f"{group.name}={file.name.removesuffix('.yaml')}"
    for group in sorted(CONF.iterdir())
    if group.name in ("env", "de", "nes", "search", "experiment")
    for file in sorted(group.iterdir())
]
EXPERIMENT = """\
# @package _global_
defaults:
  - override /env: cartpole
  - override /policy: gru
policy:
  hidden: [4]
nes:
  sigma: 0.001
budget:
  steps: 5000000
"""


@pytest.fixture
def own(tmp_path):
    """Composes with the user's files, given as text or bytes by path."""

    def recipe(contents, *overrides, **options):
        for name, content in contents.items():
            path = tmp_path / f"{name}.yaml"
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Recipe(overrides, folders=(str(tmp_path),), **options).settings()

    return recipe


@pytest.mark.parametrize("option", OPTIONS)
def test_every_built_in_option_composes(option):
    settings = compose(option)
    if option.startswith("env="):
        assert option == f"env={settings.env.name}"
        assert gymnasium.spec(settings.env.id).reward_threshold in (None, settings.env.threshold)
        assert (settings.de, settings.nes) == (compose().de, compose().nes)


@pytest.mark.parametrize("source", ["env.id=my_envs:Maze-v0", "env.factory=my_envs:Maze-v0"])
def test_an_env_of_ones_own_drops_the_preset(own, source):
    windy = "# @package _global_\nenv: {id: A-v0, kwargs: {wind: 1}, threshold: 5}\n"
    settings = own({"env/windy": windy + "budget: {steps: 7}"}, "env=windy", source)
    assert (settings.env.name, settings.env.kwargs, settings.env.threshold) == ("Maze-v0", {}, None)
    assert settings.budget.steps == 1_000_000


def test_an_experiments_own_env_drops_the_preset_and_yields_to_the_command_line(own):
    recipe = {"experiment/x": "env: {factory: 'a:maze', kwargs: {size: 3}}\nseed: 4"}
    env = own(recipe, "experiment=x").env
    assert (env.name, env.id, env.kwargs, env.threshold) == ("maze", None, {"size": 3}, None)
    assert own(recipe, "experiment=x", "env=acrobot") == compose("env=acrobot", "seed=4")
    assert own(recipe, "experiment=x", "env.id=B-v0") == compose("env.id=B-v0", "seed=4")


def test_the_command_line_beats_an_experiment(own):
    overrides = ("nes.sigma=0.3", "policy=linear", "env=acrobot", "nes=snes")
    settings = own({"experiment/x": EXPERIMENT}, "+experiment=x", *overrides)
    assert settings == compose(*overrides, "budget.steps=5e6")


def test_a_chosen_method_beats_a_complete_recipe(own):
    recipe = {"experiment/x": experiment_yaml(compose("seed=3"))}
    assert own(recipe, "experiment=x", "de=textbook") == compose("seed=3", "de=textbook")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + EXPERIMENT,
        EXPERIMENT.replace("\n", "\r\n"),
        EXPERIMENT.replace("0.001", "1e-3"),
        EXPERIMENT.replace("5000000", "5e6"),
        EXPERIMENT.replace("5000000", "5_000_000"),
        EXPERIMENT.removeprefix("# @package _global_\n"),
    ],
    ids=["bom", "crlf", "1e-3", "5e6", "underscores", "no header"],
)
def test_files_as_people_write_them(own, text):
    clean = ("env=cartpole", "policy=gru", "policy.hidden=[4]", "nes.sigma=0.001")
    assert own({"experiment/x": text}, "experiment=x") == compose(*clean, "budget.steps=5000000")


def test_a_byte_order_mark_does_not_cancel_the_package_line(own):
    text = "\ufeff# @package _global_\nenv: {id: A-v0}\nbudget: {steps: 7}"
    assert own({"env/mine": text}, "env=mine").budget.steps == 7


def test_numbers_and_text_on_the_command_line():
    assert compose("budget.steps=5e6") == compose("budget.steps=5_000_000")
    for ref in ("123e4567", "inf", "study-1", "00123456", "données/run 1"):
        assert compose(f"init={ref}").init == ref


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("nes.sigm=1", "Unknown key nes.sigm. Did you mean nes.sigma?"),
        ("+nes.sigm=1", "Unknown key nes.sigm. Did you mean nes.sigma?"),
        ("nse.sigma=1", "Did you mean nes.sigma?"),
        ("population_size=8", "Did you mean de.population_size or nes.population_size?"),
        ("env.kwarg.gravity=1", "Did you mean env.kwargs?"),
        ("env.kwargs.gravity=1", "+env.kwargs.gravity="),
        ("+policy.width=3", "Unknown key policy.width"),
        ("policy=linear policy.hidden=[3]", "policy=linear has no such key"),
        ("policy=module", "needs policy._target_"),
        ("+policy._target_=a:B", "needs policy=module"),
        ("switchover=1.5", "switchover=1.5: should be less than or equal to 1."),
        ("de.mutation_factor=[0.5,3]", "de.mutation_factor=3: should be less than or equal to 2"),
        ("l2_decay=nan", "l2_decay=nan: should be a finite number"),
        ("budget.steps=2.5", "budget.steps=2.5: should be a valid integer"),
        ("repeats=1e9", "repeats=1000000000.0: should be less than or equal to 10000"),
        ("seed=true", "seed=True: should be a number"),
        ("policy.hidden=[true]", "policy.hidden=[True]: should be a number"),
        ("env=cartpol", "Unknown option env=cartpol. Did you mean cartpole?"),
        ("env=CartPole-v1", "A Gymnasium id goes in env.id"),
        ("de=null", "de takes the name of one option"),
        ("env.id=A-v0 env.factory=a:b", "exactly one of env.id and env.factory"),
        ("search.trials=3", "add -m search=hybrid"),
        ("seed=${nowhere}", "seed: Interpolation key 'nowhere' not found"),
        ("+env.kwargs.text=a=b", "inner quotes"),
    ],
)
def test_bad_overrides_name_the_key_and_the_fix(overrides, message):
    with pytest.raises(UserError) as error:
        compose(*overrides.split())
    assert message in str(error.value)
    assert len(str(error.value).splitlines()) <= 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("nes: {sigmma: 1}", "Unknown key nes.sigmma. Did you mean nes.sigma?"),
        ("budgett: {steps: 1}", "Unknown key budgett.steps. Did you mean budget.steps?"),
        ("switchover: on", "switchover=True: should be a number"),
        ("seed: 1\nseed: 2", "duplicate key"),
        ("nes:\n\tsigma: 1", "line 2"),
        ("", "has none"),
        ("seed: 1".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_bad_files_are_refused(own, content, message):
    with pytest.raises(UserError) as error:
        own({"experiment/x": content}, "experiment=x")
    assert message in str(error.value)


@pytest.mark.parametrize("name", ["env/lunar_lander", "config"])
def test_a_file_hidden_by_a_built_in_is_refused(own, name):
    with pytest.raises(UserError, match=f"{name}.yaml has the name of a built-in"):
        own({name: "seed: 1"})


def test_a_primary_config_of_ones_own(own):
    primary = "defaults: [config, _self_]\nenv: {id: A-v0}\nseed: 9"
    assert own({"mine": primary}, config_name="mine") == compose("env.id=A-v0", "seed=9")
    with pytest.raises(UserError, match="must start with"):
        own({"mine": "seed: 9"}, config_name="mine")


def test_a_module_gets_exactly_the_users_keys():
    base = ("policy=module", "policy._target_=nets:Net")
    assert compose(*base).policy.kwargs == {}
    policy = compose(*base, "+policy.hidden=64", "+policy.activation=gelu").policy
    assert policy.kwargs == {"hidden": 64, "activation": "gelu"}


def test_a_recipe_carries_objects_to_other_processes():
    recipe = Recipe(("seed=2",), {"env.factory": gymnasium.make, "env.kwargs.shape": (2, 3)})
    settings = pickle.loads(pickle.dumps(recipe)).settings({"de": "shade", "nes.sigma": 0.3})
    assert (settings.env.factory, settings.env.id) == (gymnasium.make, None)
    assert settings.replace({"seed": 5}).env.kwargs == {"shape": (2, 3)}
    assert (settings.seed, settings.de.name, settings.nes.sigma) == (2, "shade", 0.3)
    assert settings.flat()["env.factory"] == "gymnasium.envs.registration:make"


def test_another_hydra_app_is_left_as_it_was():
    with hydra.initialize(version_base="1.2"):
        assert Recipe(("env=acrobot",)).settings().env.id == "Acrobot-v1"
        assert str(hydra.version.getbase()) == "1.2"
        assert hydra.compose(overrides=["+theirs=1"]) == {"theirs": 1}


AWKWARD = [
    "${oc.env:HOME}",
    "${",
    "\\${a}",
    "\\\\${a}\\",
    "???",
    "1e-3",
    "no",
    "010",
    "1_0",
    "é\x85",
]


def test_stored_text_stays_text(own):
    settings = compose().replace({"env.kwargs.texts": AWKWARD, "policy.hidden": [3, 4]})
    assert own({"experiment/x": experiment_yaml(settings)}, "experiment=x") == settings
    again = Recipe(("seed=1",), stored=settings).settings()
    assert again == settings.replace({"seed": 1})


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False)
        | st.text() | st.sampled_from(AWKWARD),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=5,
    )
)  # fmt: skip
def test_any_kwarg_survives_storage(value):
    settings = compose().replace({"env.kwargs.value": value})
    assert from_yaml(to_yaml(settings)) == settings
