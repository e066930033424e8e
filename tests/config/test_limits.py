import pytest

from evosearch.config.compose import Recipe
from evosearch.config.files import from_yaml
from evosearch.config.limits import MAX_DEPTH
from evosearch.errors import UserError
from evosearch.tuning.space import read_space

pytestmark = pytest.mark.timeout(60)


def multiplying(first, template):
    """Nine lines, each of which holds the one before it ten times."""
    lines = [first, *(template(level) for level in range(1, 10))]
    return "env:\n  kwargs:\n" + "".join(f"    {line}\n" for line in lines)


def nested(depth):
    return "[" * depth + "]" * depth


ALIASES = multiplying("a0: &a0 [x]", lambda n: f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]")
REFERENCES = multiplying("a0: x", lambda n: f"a{n}: " + f"${{.a{n - 1}}}" * 10)
DEEP_ALIASES = multiplying("a0: &a0 []", lambda n: f"a{n}: &a{n} [[[[[*a{n - 1}]]]]]")


def from_file(folder, text):
    (folder / "experiment").mkdir()
    (folder / "experiment" / "x.yaml").write_text(text)
    return Recipe(("experiment=x",), folders=(str(folder),)).settings()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ALIASES, "limit is 50,000 values"),
        (REFERENCES, "limit is 50,000 values"),
        (REFERENCES.replace("${.", "${env.kwargs."), "limit is 50,000 values"),
        ("env: &a {kwargs: *a}", "limit is 50,000 values"),
        (DEEP_ALIASES, "limit is 32 levels"),
        (f"env: {{kwargs: {{a: {nested(300)}}}}}", "limit is 32 levels"),
        ("seed: " + "${oc.select:a," * 300 + "1" + "}" * 300, "nested too deeply"),
        ("defaults: [x]\nseed: 1", "refers to itself"),
    ],
    ids=["aliases", "relative", "absolute", "endless", "deep aliases", "deep", "calls", "defaults"],
)
def test_an_oversized_file_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        from_file(tmp_path, text)


def test_ordinary_aliases_and_nesting_are_read(tmp_path):
    text = f"env:\n  kwargs:\n    a: &a {{n: 1}}\n    b: {{<<: *a}}\n    c: {nested(MAX_DEPTH - 3)}"
    assert from_file(tmp_path, text).env.kwargs["b"] == {"n": 1}
    assert Recipe((f"+env.kwargs.a={nested(MAX_DEPTH - 2)}",)).settings()
    assert Recipe((f"+env.kwargs.a='{'(' * 300}'",)).settings()


def test_deep_overrides_objects_and_spaces_are_refused():
    endless = []
    endless.append(endless)
    for attempt in (
        Recipe((f"+env.kwargs.a={nested(300)}",)).settings,
        Recipe(("+env.kwargs" + ".a" * 300 + "=1",)).settings,
        Recipe(values={"env.kwargs.a": endless}).settings,
        lambda: read_space({"nes.sigma": "int(" * 300 + "interval(1,2)" + ")" * 300}),
    ):
        with pytest.raises(UserError, match="limit is 32 levels"):
            attempt()


def test_an_edited_export_cannot_exhaust_the_reader():
    for text in (ALIASES, nested(600)):
        with pytest.raises(UserError, match="The stored config"):
            from_yaml(text)


def test_a_space_takes_a_long_range_but_not_as_many_choices():
    assert read_space({"a": "range(0,1000000000)"}).dimensions["a"].count == 10**9
    with pytest.raises(UserError, match="limit is 1,000"):
        read_space({"a": list(range(1001))})


@pytest.mark.parametrize(
    "sweeps",
    [
        "seed=range(0,1000000000)",
        "seed=shuffle(range(0,1000000000))",
        "l2_decay=range(0,0.5,1e-12)",
        "seed=range(0,inf)",
        "seed=range(0,200) repeats=range(1,200)",
        "search=hybrid seed=range(0,1000000000)",
    ],
)
def test_an_oversized_sweep_is_refused(cli, sweeps):
    ran = cli("-m", *sweeps.split())
    assert ran.status == 2
    assert "the limit is 10,000" in ran.err
