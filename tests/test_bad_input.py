"""Each mistake gets one message and a non-zero exit, before Ray starts."""

import gymnasium as gym
import pytest
from helpers import call, write_config

from rairl_ray.experiments.experiment import read_experiments


@pytest.fixture(autouse=True)
def without_ray(monkeypatch):
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"regulariser": "tsallis"}, "no setting 'regulariser'. Did you mean 'regularizer'?"),
        ({"q": 0.5}, "'q' is 0.5, but it should be greater than or equal to 1"),
        ({"q": {"grid_search": [1, 0]}}, "'q' is 0"),
        ({"q": "1,5"}, "'q' is '1,5'"),
        ({"q": True}, "'q' is True, but it should be a number"),
        ({"k": 0}, "'k' is 0, but it should be greater than 0"),
        ({"gamma": 1}, "'gamma' is 1"),
        ({"regularizer": "shannon", "q": 2}, "needs 'regularizer: tsallis'"),
        ({"regularizer": "sin"}, "With continuous actions, shannon and tsallis work"),
        ({"regularizer": "os:system", "env": "CartPole-v1"}, "not a subclass"),
        ({"reward_model": "gan"}, "should be nsm or dbm"),
        ({"demos": "missing.npz"}, "missing.npz' do not exist"),
        ({"demos": "CartPole-v1"}, "CartPole-v1"),
        ({"env": "Swimmer-v5"}, "Set 'demos'"),
        ({"env": "Pendulm-v1"}, "Did you mean: `Pendulum`"),
        ({"env": "helpers:Faulty", "env_config": {"fault": "raise"}}, "the gearbox broke"),
        ({"expert": "nowhere"}, "nowhere is not a directory"),
        ({"top": {"run": "PPO"}}, "IQLearn, RAC, SQIL"),
        ({"top": {"stopp": {}}}, "Did you mean 'stop'?"),
        ({"top": {"stop": {"episode_reward": 1}}}, "Cannot stop on 'episode_reward'"),
        ({"top": {"stop": {"success_rate": 90}}}, "from 0 to 1"),
        ({"top": {"scheduler": "ASHA", "metric": "held_out_error"}}, "'mode: min'"),
        ({"top": {"scheduler": "PopulationBasedTraining"}}, "Use FIFO, ASHA"),
        ({"top": {"wandb": {"api_key": "secret"}}}, "WANDB_API_KEY"),
        ({"top": {"wandb": {"project": "a/b"}}}, "'project' is 'a/b'"),
        ({"top": {"storage_path": "s3://bucket"}}, "mounted folder"),
        (
            {"seed": {"grid_search": list(range(101))}, "top": {"num_samples": 100}},
            "limit is 10,000",
        ),
    ],
    ids=str,
)
def test_bad_configs(config, message, tmp_path, capsys):
    error = call(capsys, "train", write_config(tmp_path, **config), expect=1).err
    assert message in error
    assert error.count("\n") == 1
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must hold"),
        ("a:\n\trun: RAIRL", "line 2"),
        ("a: {env: Pendulum-v1, config: {q: 1, q: 2}}", "'q' is set twice"),
        ("a: !!python/object/apply:os.getcwd []", "python/object"),
        ("../a: {env: Pendulum-v1}", "'name'"),
    ],
)
def test_bad_yaml(text, message, tmp_path, capsys):
    (tmp_path / "a.yaml").write_text(text)
    assert message in call(capsys, "train", tmp_path / "a.yaml", expect=1).err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_people_save_it(encoding, tmp_path):
    text = "a:\r\n  stop: {env_steps: 5e4}  # λ\r\n"
    text += "  config: {actor_lr: 1e-4, seed: 010, demo_episodes: 1:30, k: 1_000}"
    (tmp_path / "a.yaml").write_bytes(text.encode(encoding))
    (experiment,) = read_experiments(tmp_path / "a.yaml")
    assert experiment.stop == {"env_steps": 50_000}
    assert experiment.config == {"actor_lr": 1e-4, "seed": 10, "demo_episodes": "1:30", "k": 1000}


@pytest.mark.parametrize(
    "flag", ["--wandb-key", "--checkpoint-score-attr", "--resources-per-trial"]
)
def test_flags_without_meaning_are_refused_by_name(flag, capsys):
    error = call(capsys, "train", "file", "a.yaml", flag, "secret", expect=2).err
    assert f"{flag} is not supported" in error
    assert "secret" not in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "missing.yaml"], "missing.yaml does not exist"),
        (["train", "--env", "Pendulum-v1", "--stop", "[1"], "--stop takes a JSON object"),
        (["evaluate", "."], "no checkpoint"),
        (["results", "."], "no runs"),
        (["report", "missing"], "not a directory"),
        (["dashboard"], "WANDB_API_KEY"),
    ],
)
def test_bad_commands(arguments, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NETRC", "none")
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    assert message in call(capsys, *arguments, expect=1).err


@pytest.mark.parametrize("name", ["run", "env"])
def test_an_experiment_may_be_named_like_a_key(name, tmp_path):
    (experiment,) = read_experiments(write_config(tmp_path, name, run="GAIL"))
    assert (experiment.name, experiment.run, experiment.env) == (name, "GAIL", "Pendulum-v1")
    (tmp_path / "a.yaml").write_text(f"{name}: {{grid_search: [a, b]}}\nconfig: {{q: 2}}")
    (unnamed,) = read_experiments(tmp_path / "a.yaml")
    assert (unnamed.name, unnamed.config) == ("a", {"q": 2})


@pytest.mark.parametrize(
    "arguments", [("record", "--out"), ("evaluate", "--out"), ("evaluate", "--video")]
)
def test_output_replaces_no_file_and_is_refused_before_playing(
    arguments, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("rairl_ray.envs.episode.Episode.start", lambda *_: pytest.fail("played"))
    (mine := tmp_path / "mine.gif").write_text("mine")
    assert "exists" in call(capsys, arguments[0], "Pendulum-v1", arguments[1], mine, expect=1).err
    assert mine.read_text() == "mine"


class Undrawn(gym.Env):
    def __init__(self, render_mode=None):
        self.inner = gym.make("Pendulum-v1")
        self.observation_space = self.inner.observation_space
        self.action_space = self.inner.action_space
        self.reset, self.step = self.inner.reset, self.inner.step


class Blank(Undrawn):
    def render(self):
        return None


class Modeless(Undrawn):
    def __init__(self):
        super().__init__()


@pytest.mark.parametrize(
    ("env", "cause"),
    [("Undrawn", "no render()"), ("Blank", "no array"), ("Modeless", "unexpected keyword")],
)
def test_a_video_of_a_task_that_cannot_draw(env, cause, tmp_path, capsys):
    flags = ("--env", f"test_bad_input:{env}", "--video", tmp_path / "a.gif")
    error = call(capsys, "evaluate", "Pendulum-v1", *flags, expect=1).err
    assert "--video needs an environment that draws" in error
    assert cause in error
    assert "MuJoCo" not in error
