import json

import pytest

from rairl_ray.envs.make import make_env
from rairl_ray.errors import InputError
from rairl_ray.files import write_json
from rairl_ray.redaction import LEFT_OUT, redacted

SECRET = "c0ffee5ecret77aa99bb"


@pytest.mark.parametrize(
    "config",
    [
        {"token": SECRET},
        {"HF_TOKEN": SECRET},
        {"apiKey": SECRET},
        {"aws_secret_access_key": SECRET},
        {"key": SECRET},
        {"server": {"headers": {"X-Api-Key": SECRET}}},
        {"servers": [{"password": SECRET}]},
        {"auth": ["me", SECRET]},
        {"credentials": {"id": SECRET}},
        {"url": f"https://me:{SECRET}@host/sim"},
        {"url": f"https://host/sim?level=2&access_token={SECRET}"},
        {"database": f"host=a password={SECRET} port=1"},
        {"header": f"Bearer {SECRET}"},
        {"hub": f"hf_{SECRET}"},
        ["--config", f"{{env_config: {{g: 1, token: {SECRET}}}}}"],
        ["--config", json.dumps({"env_config": {"password": f"a b {SECRET}"}})],
    ],
    ids=str,
)
def test_a_secret_reaches_no_json_file(config, tmp_path):
    write_json(tmp_path / "a.json", {"env_config": config})
    text = (tmp_path / "a.json").read_text()
    assert SECRET not in text
    assert LEFT_OUT in text
    assert redacted(redacted(config)) == redacted(config)


def test_all_else_stays():
    config = {"max_tokens": 5, "tokenizer": "bpe", "token_file": "a.txt", "use_auth": True}
    config |= {"obs_key": "robot0_joint_pos_cos", "key": "state", "secret": 7, "token": None}
    config |= {"env": "auth:Task", "url": "http://host:80/a@b?level=2", "compass": "north"}
    assert redacted(config) == config
    assert redacted({"url": "ftp://me:pw@host", "g": 2}) == {
        "url": f"ftp://me:{LEFT_OUT}@host",
        "g": 2,
    }


def test_an_environment_never_gets_the_placeholder():
    with pytest.raises(InputError, match=r"\{env_config: \{server: \{token: \.\.\.\}\}\}"):
        make_env(lambda config: pytest.fail("called"), redacted({"server": {"token": SECRET}}))


def test_an_error_that_quotes_the_secret_does_not_show_it():
    def refuse(config):
        raise PermissionError(f"{config['token']} has expired")

    with pytest.raises(InputError, match=f"PermissionError: {LEFT_OUT} has expired"):
        make_env(refuse, {"token": SECRET})
