import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evosearch.core import secrets
from evosearch.core.secrets import is_credential, mask, mask_urls, redact, remember


@pytest.fixture(autouse=True)
def _no_known_secrets(monkeypatch):
    monkeypatch.setattr(secrets, "_known", {})


def test_credentials_are_told_from_other_names():
    credentials = (
        "token password passwd pwd api_key apiKey APIKEY X-Api-Key secret client_secret hf_token "
        "authToken PGPASSWORD db_pass password2 password_prod AWS_SECRET_ACCESS_KEY Authorization "
        "credentials auth licence_key AccountKey token_v2 api_keys env.kwargs.token"
    )
    others = (
        "max_tokens tokenizer sort_key key keys obs_key eos_token token_dim password_file author "
        "secret_door passes first_pass monkey reward_per_token token.size api_key_path"
    )
    assert [name for name in credentials.split() if not is_credential(name)] == []
    assert [name for name in others.split() if is_credential(name)] == []


@pytest.mark.parametrize(
    "form",
    [
        "https://h/x?api_key=@S&page=2",
        "https://h/x?page=2&access_token=@S",
        "https://h/x?sv=1&sig=@S",
        "https://h/x?X-Amz-Signature=@S",
        "https://@S@h/x",
        "git+https://@S:x-oauth-basic@h/x",
        "https://ada:@S@h:8080/x",
        "host=h password=@S dbname=d",
        "host=h password = @S",
        "host=h password='@S' user=u",
        "password=@S",
        "Server=h;Pwd=@S;Uid=u",
        "Pwd=@S;Uid=u",
        "Driver={x};Pwd={@S};",
        "AccountName=a;AccountKey=@S;Suffix=x",
        "jdbc:postgresql://h/d?user=u&password=@S",
        "ada:@S@tcp(h:3306)/d",
        "--user ada --token=@S",
        "Authorization: Bearer @S",
        '{"token": "@S", "n": 1}',
        "partial(make, api_key='@S')",
    ],
)
def test_each_form_loses_its_secret_and_nothing_else(form):
    masked = mask(form.replace("@S", "made-up_0123456789"))
    assert masked == form.replace("@S", "***").replace("***:x-oauth-basic", "***:***")
    assert mask(masked) == masked


def test_a_password_with_spaces_goes_whole():
    assert mask(r"host=h password='a b\' c' user=u") == "host=h password='***' user=u"
    assert mask("Server=h;Password=a b;Uid=u") == "Server=h;Password=***;Uid=u"


@pytest.mark.parametrize(
    "text",
    [
        "http://h:8080?user=bob@corp.invalid",
        "http://h?mail=a:bob@corp.invalid",
        "postgresql://h:5432/db?user=bob@corp.invalid",
        "postgresql://bob@h/db",
        "https://h/@bob?max_tokens=5&sort_key=name&key=name",
        "https://${oc.env:TOKEN}@h/x?api_key=${oc.env:KEY}",
        "postgresql://ada:${oc.env:PASSWORD}@h/db",
        "    client = connect(host, token=token)",
        "    token = fetch()",
        "would be given (token=..., size=...)",
        "Give it again: env.kwargs.password=...",
        "use_token=true",
    ],
)
def test_innocent_text_is_left_alone(text):
    assert redact(text) == text


@given(st.text(st.characters(categories=["L", "N", "P", "Zs"]), min_size=3))
def test_a_known_secret_is_hidden_however_it_is_quoted(middle):
    secret = f"Zq9{middle}7Qz"
    remember(secret)
    for quoted in (secret, repr(secret), json.dumps(secret), repr({"a": [secret]})):
        assert "Zq9" not in redact(f"refused {quoted}.")


def test_a_short_or_ordinary_secret_does_not_mangle_a_message():
    for secret in ("a", "1", "postgres"):
        remember(secret)
    ordinary = "Trial 1 of a study failed at line 12 with postgresql."
    assert redact(ordinary) == ordinary
    assert redact("KeyError: 'a' for postgres") == "KeyError: '***' for ***"
    assert mask_urls("a postgres") == "a postgres"


def test_text_from_the_environment_is_named_by_its_variable():
    remember("/made/up/data", "${oc.env:DATA}")
    assert redact("No such file: /made/up/data/x.csv") == "No such file: ${oc.env:DATA}/x.csv"
