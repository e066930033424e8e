import json
import os
import pickle
from functools import partial
from unittest import mock

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from omegaconf import OmegaConf

from evosearch.config.compose import Recipe
from evosearch.config.files import experiment_yaml, from_yaml, to_yaml
from evosearch.config.overrides import parse, shown
from evosearch.core import secrets
from evosearch.errors import UserError
from evosearch.settings.lookups import escape
from evosearch.tuning.space import read_space

SECRET = "made-up-4f9c"
MODULE = ("policy=module", "policy._target_=nets:Net")


@pytest.fixture(autouse=True)
def _environment(monkeypatch):
    monkeypatch.setattr(secrets, "_known", {})
    monkeypatch.setattr("evosearch.settings.secrets._ROUNDS", 1)
    monkeypatch.setenv("PLANTED", SECRET)
    monkeypatch.setenv("TASK_ID", "7")


def settings(*overrides, **options):
    return Recipe(overrides, **options).settings()


def plain_forms(made):
    return (
        f"{made.tree()} {made.identity()} {made!r} {made} {to_yaml(made)} {experiment_yaml(made)}"
    )


def test_text_from_the_environment_is_stored_as_its_lookup(monkeypatch, tmp_path):
    made = settings(
        *MODULE,
        "+policy.source=${oc.env:PLANTED}",
        "+env.kwargs.whole=${oc.env:PLANTED,unused}",
        "+env.kwargs.inside='https://${oc.env:PLANTED}@h/${oc.env:TASK_ID}/${seed}'",
        "+env.kwargs.listed=[1,{deep:'${oc.env:PLANTED}'}]",
        "+env.kwargs.through=${env.kwargs.listed}",
        "+env.kwargs.nested='${oc.env:NOT_SET,${oc.select:policy.source}}'",
        r"+env.kwargs.text='\${oc.env:PLANTED}'",
        "env.wrappers=[{_target_:a.B,x:'${oc.env:PLANTED}'}]",
    )
    lookup = "${oc.env:PLANTED}"
    assert made.env.kwargs["inside"] == f"https://{SECRET}@h/7/0"
    assert made.tree()["env"]["kwargs"] == {
        "whole": lookup,
        "inside": f"https://{lookup}@h/7/0",
        "listed": [1, {"deep": lookup}],
        "through": [1, {"deep": lookup}],
        "nested": lookup,
        "text": lookup,
    }
    assert SECRET not in plain_forms(made)
    assert SECRET not in plain_forms(pickle.loads(pickle.dumps(made)).replace({"seed": 1}))
    assert from_yaml(to_yaml(made)) == made

    monkeypatch.setenv("PLANTED", "rotated")
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "x.yaml").write_text(experiment_yaml(made))
    stored = from_yaml(to_yaml(made))
    recipe = settings("experiment=x", folders=(str(tmp_path),))
    for again in (stored, recipe, settings("seed=0", stored=stored)):
        assert (again.policy.kwargs["source"], again.env.kwargs["text"]) == ("rotated", lookup)
        assert again.tree() == made.tree()

    monkeypatch.delenv("PLANTED")
    unset = from_yaml(to_yaml(made))
    assert unset.tree() == made.tree()
    with pytest.raises(UserError, match=r"env\.kwargs\.whole .* variable PLANTED"):
        unset.env.require_secrets()


TEXT = st.text("a\\${}: '", max_size=5)


@given(TEXT, TEXT, TEXT.filter(bool))
def test_a_lookup_gives_what_omegaconf_gives(before, after, value):
    backslashes = len(before) - len(before.rstrip("\\"))
    template = escape(before) + "\\" * backslashes + "${oc.env:PLANTED}" + escape(after)
    recipe = Recipe()
    with mock.patch.dict(os.environ, PLANTED=value):
        expected = OmegaConf.create({"x": template}).x
        resolved = recipe.resolver.resolve({"x": template})["x"]
        assert resolved == expected == before + value + after
        assert resolved.look_up(resolved.template) == expected


def test_a_number_from_the_environment_is_no_secret_unless_named_like_one(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "123456")
    made = settings("seed=${oc.env:TASK_ID}", "+env.kwargs.level='${oc.decode:${oc.env:TASK_ID}}'")
    assert made == from_yaml(to_yaml(made)) == settings("seed=7", "+env.kwargs.level=7")
    assert made.identity() == made.flat()
    made = settings("+env.kwargs={a:'${oc.env:MY_TOKEN}',password:'${oc.env:TASK_ID}'}")
    assert made.tree()["env"]["kwargs"] == {
        "a": "${oc.env:MY_TOKEN}",
        "password": "${oc.env:TASK_ID}",
    }


@pytest.mark.parametrize(
    ("overrides", "key"),
    [
        ([f"+env.kwargs.password={SECRET}"], "env.kwargs.password"),
        ([f"+env.kwargs.auth=[ada,{SECRET}]"], "env.kwargs.auth.1"),
        (
            [f"+env.kwargs.token=${{oc.env:NOT_SET,{SECRET}}}", "+env.kwargs.x=${.token}"],
            "kwargs.x",
        ),
        ([f"+env.kwargs.dsn='host=h password={SECRET}'"], "env.kwargs.dsn"),
        ([f"env.wrappers=[{{_target_:a.B,api_key:{SECRET}}}]"], "env.wrappers.0.api_key"),
        ([*MODULE, f"+policy.url='https://{SECRET}@h'"], "policy.url"),
        ([f"+env.kwargs.token={SECRET}", "+env.kwargs.x='<${.token}>'"], "env.kwargs.x"),
        (["+env.kwargs.x='${oc.decode:${oc.env:LISTED}}'"], "env.kwargs.x.1"),
    ],
)
def test_what_cannot_be_looked_up_is_masked_and_must_be_given_again(overrides, key, monkeypatch):
    monkeypatch.setenv("LISTED", f"[a,{SECRET}]")
    made = settings(*overrides)
    assert SECRET in json.dumps(made.revealed())
    assert SECRET not in plain_forms(made) + " ".join(map(shown, parse(overrides)))
    assert SECRET not in secrets.redact(f"refused {SECRET}")
    stored = from_yaml(to_yaml(made))
    with pytest.raises(UserError, match=f"{key} holds a secret"):
        settings("seed=0", stored=stored)
    assert stored.with_secrets_of(made) == made


def test_a_secret_among_python_objects_is_masked():
    made = settings(values={"env.factory": partial(dict, token=SECRET), "env.kwargs.pwd": 1234})
    assert SECRET not in plain_forms(made)
    assert (made.env.kwargs, made.flat()["env.kwargs.pwd"]) == ({"pwd": 1234}, "***")


def test_innocent_settings_are_stored_as_they_are_and_keep_their_identity():
    kwargs = {"max_tokens": 9, "tokenizer": "bpe", "sort_key": "a", "map": ["***"], "token": None}
    made = settings(values={"env.kwargs": kwargs})
    assert yaml.safe_load(to_yaml(made)) == made.tree() == made.revealed()
    assert made.identity() == made.flat()


def test_settings_that_differ_in_a_secret_alone_differ_in_identity(monkeypatch):
    def identity(override, value):
        monkeypatch.setenv("PLANTED", value)
        return settings(override.replace("VALUE", value)).identity()

    for override in ("+env.kwargs.data=${oc.env:PLANTED}", "+env.kwargs.secret=VALUE"):
        assert identity(override, "a") == identity(override, "a") != identity(override, "b")


def test_a_config_stored_with_its_secret_in_clear_still_runs_and_is_shown_without():
    tree = settings().tree()
    tree["env"]["kwargs"] = {"password": SECRET, "text": "${oc.env:PLANTED}"}
    old = from_yaml(yaml.safe_dump(tree))
    assert settings("seed=1", stored=old).env.kwargs == tree["env"]["kwargs"]
    assert SECRET not in plain_forms(old)


def test_a_process_learns_the_secrets_of_the_settings_that_it_is_sent():
    sent = pickle.dumps(settings("+env.kwargs.x=${oc.env:PLANTED}", "+env.kwargs.token=other-4f9c"))
    secrets._known.clear()
    pickle.loads(sent)
    assert secrets.redact(f"{SECRET} and other-4f9c") == "${oc.env:PLANTED} and ***"


def test_trials_cannot_store_a_secret():
    for sweep in ("policy.token=a,b", "policy.x='https://a:b@h',c", "policy.x=${oc.env:A},b"):
        with pytest.raises(UserError, match="cannot be searched over secrets"):
            read_space({}, [sweep])
    with pytest.raises(UserError, match=r"search\.enqueue cannot hold a secret"):
        Recipe(("search=custom", "search.enqueue=[{policy.x:'${oc.env:PLANTED}'}]")).search()


@pytest.mark.parametrize(
    "arguments",
    [
        "--cfg job",
        "--cfg all",
        "--cfg all --resolve",
        "--cfg job --package env.kwargs.x",
        "search=hybrid",
        "seed=1,2",
        f"+env.kwargs.secret=a={SECRET}",
        f"+env.kwargs.secret={SECRET},b",
        f"++env.kwargs.token=1 +env.kwargs.token={SECRET}",
        "nes.sigma=${oc.env:PLANTED}",
    ],
)
def test_the_command_line_is_never_echoed_with_its_secrets(cli, arguments):
    planted = (
        "+env.kwargs.x=${oc.env:PLANTED}",
        f"+env.kwargs.deep={{password:{SECRET}}}",
        f"+hydra.job.env_set.MY_TOKEN={SECRET}",
        "+hydra.job.env_set.OTHER=${oc.env:PLANTED}",
        "hydra.job.env_copy=[PLANTED]",
    )
    ran = cli(*planted, *arguments.split())
    assert ran.status == (0 if "--cfg" in arguments else 2), ran.err
    assert ran.out + ran.err
    assert SECRET not in ran.out + ran.err
