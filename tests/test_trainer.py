"""`Trainer`, and what a run reports."""

import json
import subprocess
import sys
from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Maze, Slide, assert_same_arrays, call, saved_state, tiny

from rairl_ray import Trainer, load_demos, load_policy, load_results, load_reward
from rairl_ray.errors import InputError
from rairl_ray.rollout.evaluation import reference_return


def trained(algo="RAIRL", env="Pendulum-v1", steps=100, **config):
    trainer = Trainer(algo, env, **tiny(algo, **config))
    trainer.train(env_steps=steps, progress=False)
    return trainer


def test_a_notebook_trains_plots_and_saves_without_ray(tmp_path):
    script = f"""
import sys, torch
from helpers import Slide
from rairl_ray import Trainer

class Mine(Slide):
    pass

torch.set_num_threads(2)
trainer = Trainer("RAIRL", env=Mine, demos=Slide().demos(), **{tiny()})
trainer.train(env_steps=100)
lines = trainer.plot().axes[0].lines
assert [line.get_label() for line in lines[:3]] == ["RAIRL", "Expert", "Cloning"]
Trainer.load(trainer.save("run")).train(100, progress=False)
assert torch.get_num_threads() == 2
assert not {{"ray", "wandb"}} & set(sys.modules)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "100/100" in done.stderr and "clone_score" in done.stderr
    with pytest.raises(InputError, match="env=YOUR_CLASS"):
        Trainer.load(tmp_path / "run")
    # Under another name it counts as another task, whose results start here.
    assert Trainer.load(tmp_path / "run", env=Slide).results["env_steps"].tolist() == [100]


def test_a_saved_run_opens_everywhere(tmp_path, capsys):
    trainer = trained(steps=200, q=2)
    path = trainer.save(tmp_path / "run")
    pd.testing.assert_frame_equal(load_results(path), trainer.results)
    assert trainer.results["env_steps"].tolist() == [0, 100, 200]
    assert load_policy(path).act([1, 0, 1]) == trainer.policy.act([1, 0, 1])
    assert json.loads(call(capsys, "evaluate", path, "--json").out)["score"] is not None
    call(capsys, "report", path)


@pytest.mark.parametrize("algo", ["RAIRL", "RAC", "SQIL", "IQLearn"])
def test_a_run_in_parts_equals_an_unbroken_one(algo, tmp_path):
    unbroken = trained(algo, "Hopper-v5", 300)
    first = trained(algo, "Hopper-v5", 100)
    first.train(env_steps=100, progress=False)
    second = Trainer.load(first.save(tmp_path / "parts"))
    returns = second.train(env_steps=100, progress=False)["eval_return"]
    assert returns.tolist() == unbroken.results["eval_return"].tolist()
    paths = second.save(tmp_path / "parts"), unbroken.save(tmp_path / "unbroken")
    assert_same_arrays(*map(saved_state, paths))


def test_saving_writes_over_nothing(tmp_path):
    trainer, other = trained(), trained(seed=1)
    early = Trainer.load(trainer.save(tmp_path / "run"))
    trainer.train(env_steps=100, progress=False)
    trainer.save(tmp_path / "run")
    (tmp_path / "notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for one, name in ((other, "run"), (early, "run"), (trainer, "."), (trainer, "notes.txt")):
        with pytest.raises(InputError, match="Name a new folder"):
            one.save(tmp_path / name)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}


def test_a_gpus_checkpoint_goes_on_without_one(tmp_path, monkeypatch):
    (state,) = trained().save(tmp_path).glob("*/state.json")
    state.write_text(state.read_text().replace('"num_gpus": 0', '"num_gpus": 1'))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert Trainer.load(tmp_path).train(100, progress=False)["updates"].iloc[-1] == 150


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Trainer("RAIL", "Pendulum-v1"), "Use one of"),
        (lambda: Trainer("RAIRL", "Pendulum-v1", gama=0.9), "Did you mean 'gamma'"),
        (lambda: Trainer("SQIL", demos="Pendulum-v1"), "No environment"),
        (lambda: Trainer("BC"), "Set 'env', or without a simulator 'demos'"),
        (lambda: Trainer("BC", "CartPole-v1", action_space={"n": 2}), "for runs without 'env'"),
        (lambda: Trainer("BC", demos="CartPole-v1", action_space={"m": 2}), "be a space"),
        (lambda: Trainer("IQLearn", demos="CartPole-v1", num_env_runners=1), "needs an 'env'"),
        (lambda: trained(steps=0), "'env_steps' is 0"),
        (lambda: trained("SQIL").reward, "SQIL learns no reward"),
    ],
)
def test_mistakes_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_the_held_out_error_is_on_episodes_that_training_never_sees():
    # The last two of 20 episodes do the opposite of the others.
    for actions, expected in (
        (np.r_[[1] * 180, [0] * 20], 1),
        (np.r_[[0.5] * 180, [-0.5] * 20], 1),
    ):
        states = np.zeros((200, 1))
        demos = {"observations": states, "next_observations": states, "actions": actions}
        demos["truncations"] = np.arange(200) % 10 == 9
        box = {"action_space": gym.spaces.Box(-1, 1, (1,))} if actions[0] == 0.5 else {}
        results = trained("BC", None, demos=demos, cloning_steps=500, **box).results
        assert results["held_out_error"].tolist() == pytest.approx([expected], abs=0.02)
        assert results["eval_return"].isna().all()


@pytest.mark.parametrize("discrete", [False, True])
def test_iq_learn_needs_no_simulator(discrete, tmp_path):
    config = {"warm_start": False, "actor_lr": 1e-3, "critic_lr": 3e-3, "reg_weight": 0.03}
    trainer = trained("IQLearn", None, 600, demos=Slide(discrete).demos(), gamma=0.8, **config)
    errors = trainer.results["held_out_error"]
    assert errors.iloc[-3:].median() < errors.iloc[0] / 4
    space = load_policy(trainer.save(tmp_path)).pack.spaces.action
    assert space == (gym.spaces.Discrete(3) if discrete else gym.spaces.Box(-0.9, 0.9, (1,)))
    assert trainer.plot().axes[0].get_ylabel() == "held_out_error"


@pytest.mark.parametrize(
    ("lengths", "terminated", "limit", "expected"),
    [
        ([200, 200], [0, 0], 200, 1.5),
        ([199, 50], [0, 1], 200, 1.5),
        ([120, 130], [0, 0], 300, None),
        ([250, 300], [0, 0], 200, None),
        ([250, 100], [1, 1], 200, None),
        ([200, 197], [0, 1], 500, None),
        ([120, 130], [0, 0], None, 1.5),
    ],
)
def test_only_returns_under_the_same_time_limit_are_compared(lengths, terminated, limit, expected):
    episodes = {"lengths": np.array(lengths), "episode_terminated": np.array(terminated, bool)}
    demos = replace(load_demos("CartPole-v1", episodes=2), returns=np.array([1.0, 2]), **episodes)
    assert reference_return(demos, limit) == expected


@pytest.mark.parametrize(("steps", "scored"), [(10, True), (5, False), (15, False)])
def test_a_tasks_own_time_limit_decides_whether_there_is_a_score(steps, scored):
    (row,) = trained("BC", Slide, demos=Slide().demos(steps=steps)).results.to_dict("records")
    assert np.isnan([row["score"], row["clone_score"]]).tolist() == [not scored] * 2


class Flagged(gym.Wrapper):
    """Reports `key` as true at one step of the episodes that start to the right."""

    def __init__(self, key, at):
        super().__init__(Slide())
        self.key, self.at = key, at

    def reset(self, **options):
        self.start, info = self.env.reset(**options)
        return self.start, info

    def step(self, action):
        *result, _ = self.env.step(action)
        return *result, {self.key: float(self.start[0] > 0 and self.env.steps == self.at)}


def test_success_is_read_by_its_keys_convention_from_the_same_starts():
    def rates(key, at):
        env, demos = partial(Flagged, key, at), Slide().demos()
        results = trained(env=env, steps=200, demos=demos, evaluation_duration=16).results
        return {*results["success_rate"].fillna(-1), *results["clone_success_rate"].fillna(-1)}

    (share,) = rates("is_success", 10)
    assert 0.2 < share < 0.8
    assert rates("success", 3) == {share}
    assert rates("is_success", 3) == {0}
    assert rates("other", 10) == {-1}


def test_models_take_observations_as_demonstrations_hold_them_and_any_view(tmp_path):
    env = Maze({"length": 6})
    observations = [env.reset(seed=0)[0], *(env.step(6)[0] for _ in range(6))]
    batch = {key: np.array([one[key] for one in observations]) for key in ("room", "view")}
    demos = {"observations": batch, "actions": [6] * 6}
    path = trained(env=partial(Maze, {"length": 6}), demos=demos).save(tmp_path)
    policy, reward, flat = load_policy(path), load_reward(path), load_demos(demos, env).observations
    parts = {key: values[:6] for key, values in batch.items()}
    np.testing.assert_array_equal(policy.probabilities(flat), policy.probabilities(parts))
    np.testing.assert_array_equal(reward(flat, [5] * 6, flat, 0), reward(parts, [5] * 6, parts, 0))
    with pytest.raises(InputError, match="rows of 7 numbers"):
        policy.act(flat[:, 1:])

    trainer, rows = trained(), load_demos("Pendulum-v1")
    step = (rows.observations[:5], rows.actions[:5], rows.next_observations[:5], np.arange(5) == 4)
    backwards = trainer.reward(*(column[::-1] for column in step))
    np.testing.assert_allclose(backwards[::-1], trainer.reward(*step), atol=1e-6)
    np.testing.assert_allclose(trainer.policy.act(step[0][::-1])[::-1], trainer.policy.act(step[0]))
