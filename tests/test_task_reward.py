"""The task reward: what it finds in tasks with known answers, and how it is stored and told."""

import json
from functools import cache, partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Faulty, Maze, Slide, call, tiny
from PIL import Image

from rairl_ray import LearnedReward, Trainer, load_demos, load_reward, tabular
from rairl_ray.analysis import explanation
from rairl_ray.demos import Demonstrations
from rairl_ray.envs.make import make_env
from rairl_ray.envs.names import observation_names
from rairl_ray.errors import InputError
from rairl_ray.files import read_arrays
from rairl_ray.regularizers import Shannon
from rairl_ray.rewards.task.episodes import Trace
from rairl_ray.rewards.task.fit import fit_model
from rairl_ray.rewards.task.quantities import Steps


def trainer(env, **config):
    settings = {"cloning_steps": 300, "actor_hidden": [32, 32], "evaluation_duration": 1}
    return Trainer("RAIRL", env, **tiny(**settings | config))


@cache
def bundled(env):
    return trainer(env)


def fitted(episode, names="abcdefgh"):
    """`episode(weakness, rng)` gives states, and may add whether it terminated, and actions."""
    rng = np.random.default_rng(0)

    def trace(weakness, way):
        states, ended, actions = (*episode(weakness, rng), False, None)[:3]
        actions = np.ones((len(states), 1)) if np.ndim(actions) == 0 else actions
        return Trace(Steps(states, states, actions, {}), bool(ended), len(states), weakness, way)

    weakened = [trace(level, 0) for level in np.linspace(0.02, 1, 40)]
    return fit_model([trace(0, -1) for _ in range(8)], weakened, names, False, rng)


def at(*state):
    return Steps(*2 * [np.array([state], float)], np.zeros((1, 1)), {})


def running(weakness, rng):
    return rng.normal([0, 5 * (1 - weakness), 0], 0.5, (100, 3))


def test_speed_is_found_among_noise_and_keeps_its_slope():
    model = fitted(lambda *how: (running(*how),))
    (term,) = model.terms
    assert (term.wish.quantity.columns, term.wish.high, term.support) == ((1,), None, 1)
    assert 5 < term.wish.low < 6.5
    rewards = [model.of_steps(at(0, speed, 0)).item() for speed in (-20, -15, 0, 5, 7, 50)]
    assert rewards[1] - rewards[0] == pytest.approx(rewards[3] - rewards[2])
    assert rewards[3] - rewards[2] == pytest.approx(1, abs=0.15)
    assert rewards[4] == rewards[5] == model.best


@pytest.mark.parametrize(("own", "expected"), [(0.1, ["b", "mean squared action"]), (0.9, ["b"])])
def test_effort_costs_only_if_the_expert_spares_it(own, expected):
    def episode(weakness, rng):
        random = rng.random((100, 1)) < weakness
        speed = running(min(3 * weakness, 1), rng)
        return speed, False, np.where(random, rng.uniform(-1, 1, (100, 1)), own)

    assert [term.wish.quantity.name for term in fitted(episode).terms] == expected


def test_columns_that_all_come_to_rest_are_no_positions():
    def episode(weakness, rng):
        outlier = rng.normal(0, 0.3, 4) * (rng.random() < 0.3)
        return (outlier + rng.normal(0, 0.001 + weakness, (50, 4)) * [1, 5, 1, 5],)

    assert not any(term.wish.quantity.is_between_positions for term in fitted(episode).terms)


def test_a_goal_that_moves_is_found_as_a_distance():
    def episode(weakness, rng):
        block, goal = rng.uniform(-1, 1, (2, 2))
        path = block + np.minimum(np.arange(50)[:, None] / 10, 1 - weakness) * (goal - block)
        return (np.c_[rng.random(50), path, np.tile(goal, (50, 1))],)

    model = fitted(episode, ["noise", "block[0]", "block[1]", "goal[0]", "goal[1]"])
    assert [str(term.wish) for term in model.terms] == ["a small distance from block to goal"]
    assert model.of_steps(at(0, 7, 7, 7, 7)) > model.of_steps(at(0, 0, 0, 0.1, 0))


def test_the_explanation_says_what_the_data_leaves_open():
    def twins(weakness, rng):
        states = running(weakness, rng)
        return (np.c_[states, states[:, 1] + rng.normal(0, 0.01, 100) + 3][:, [1, 3]],)

    model = fitted(twins)
    assert len(model.terms) == 2 or "cannot decide between" in explanation.sentences(model)[-1]
    noise = fitted(lambda _, rng: (rng.normal(size=(100, 3)),))
    assert "cannot decide" in explanation.sentences(noise)[-1]


def test_a_landing_is_worth_more_than_a_crash():
    def episode(weakness, rng):
        crashes = rng.random() < 2 * weakness
        steps = 30 if crashes else 100
        speed = np.linspace(0.5, 1 + rng.random() if crashes else 0, steps)
        return np.c_[np.linspace(1, 0, steps), speed] + rng.normal(0, 0.005, (steps, 2)), True

    model = fitted(episode)
    assert model.absorbing(at(0, 0)) == 1 and model.absorbing(at(0, 1)) == model.failure < -1
    assert "success with b between" in explanation.summary(model)["termination"]


def test_an_expert_that_only_falls_later_does_not_want_to_fall():
    def episode(weakness, rng):
        states = running(weakness, rng)[: int(100 - 80 * weakness)]
        states[-1, 0] = 3
        return states, True

    model = fitted(episode)
    assert model.goal is None and model.absorbing(at(3, 5, 0)) < model.of_steps(at(0, 0, 0)) - 0.3


@pytest.mark.parametrize(
    ("env", "name", "columns", "ending"),
    [
        ("Pendulum-v1", "angle", [0, 1], "a failure."),
        ("CartPole-v1", "pole angle", [2], "a failure."),
        ("HalfCheetah-v5", "forward velocity", [8], "a failure."),
        ("rairl/Maze-v0", "distance from (x, y) to (0, 0.6)", [0, 1], "a failure."),
        ("Acrobot-v1", None, None, "a success."),
    ],
)
def test_the_largest_term_of_bundled_experts(env, name, columns, ending):
    summary = explanation.summary(bundled(env).reward.model)
    first = summary["terms"][0]
    assert name is None or (first["name"], first["columns"]) == (name, columns)
    assert summary["termination"] == f"A termination counts as {ending}"
    assert sum(term["share"] for term in summary["terms"]) == pytest.approx(1)


def test_the_mazes_reward_is_the_true_one_and_not_the_detour():
    states = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    learned = bundled("rairl/Maze-v0").reward(states, states[::-1], states, False)
    assert np.corrcoef(learned, np.hypot(*(states - [0, 0.6]).T))[0, 1] < -0.999


def test_a_success_adds_the_value_of_its_absorbing_state(tmp_path):
    reward = load_reward(bundled("Acrobot-v1").save(tmp_path))
    state = load_demos("Acrobot-v1").next_observations[-1]
    going, ended = (reward(state, 0, state, flag) for flag in (False, True))
    assert going <= 0 and ended - going == pytest.approx(0.99 / 0.01, rel=1e-4)


def test_the_environments_reward_does_not_reach_it():
    noisy = trainer(partial(Faulty, "noise"), demos="Pendulum-v1")
    assert noisy.reward.model == bundled("Pendulum-v1").reward.model


class Grid(gym.Env):
    """Four moves on 5 × 5 cells, from a random one."""

    observation_space, action_space = gym.spaces.Box(0, 4, (2,)), gym.spaces.Discrete(4)
    CELLS, MOVES = np.indices((5, 5)).reshape(2, -1).T, np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])
    AFTER = (CELLS[:, None] + MOVES).clip(0, 4) @ [5, 1]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.steps = self.np_random.integers(25), 0
        return self.CELLS[self.cell].astype("f"), {}

    def step(self, action):
        self.cell, self.steps = self.AFTER[self.cell, action], self.steps + 1
        return self.CELLS[self.cell].astype("f"), 0.0, False, self.steps == 30, {}


def test_the_sampled_fit_agrees_with_exact_irl_on_a_gridworld():
    omega, after = Shannon(0.1), Grid.CELLS[Grid.AFTER]
    mdp = tabular.FiniteMdp(torch.eye(25).double()[Grid.AFTER], torch.ones(25).double() / 25, 0.9)
    features = -torch.tensor(np.abs(after - [3, 1])).double()
    expert = tabular.value_iteration(mdp, features.sum(-1), omega).policy
    exact = features @ tabular.feature_irl(mdp, features, expert, omega).weights

    env, rng, rows = Grid(), np.random.default_rng(0), []
    for episode in range(30):
        state, _ = env.reset(seed=episode)
        for _ in range(30):
            action = rng.choice(4, p=expert[env.cell].numpy())
            rows.append((state, action, state := env.step(action)[0], episode))
    names = ("observations", "actions", "next_observations", "episode")
    demos = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    sampled = trainer(Grid, demos=demos).reward(after, np.zeros((25, 4), int), after, False)
    assert np.corrcoef(sampled.ravel(), exact.ravel())[0, 1] > 0.95
    # Its scale is its own, so it is compared by the moves that it leads to.
    moves = tabular.value_iteration(mdp, torch.tensor(sampled).double(), Shannon(0.01)).policy
    assert expert[range(25), moves.argmax(-1)].min() > 0.2


def test_it_is_stored_as_terms_alone_and_explained(tmp_path, capsys):
    path = bundled("Pendulum-v1").save(tmp_path / "run")
    (folder,) = path.glob("checkpoint_*")
    assert not [name for name in read_arrays(folder / "reward.safetensors") if "policy" in name]
    assert (
        load_reward(path).model.terms[0].wish == bundled("Pendulum-v1").reward.model.terms[0].wish
    )
    assert call(capsys, "reward", "explain", path).out.startswith("Wants angle near ")
    assert len(Image.open(folder / "reward_terms.png").convert("RGB").getcolors(1 << 24)) > 50
    (term, *_) = json.loads(call(capsys, "reward", "explain", path, "--json").out)["terms"]
    assert (term["name"], term["columns"]) == ("angle", [0, 1])
    assert "must end in" in call(capsys, "reward", "explain", path, "--out", "a.b", expect=1).err
    call(capsys, "report", path)
    assert "Wants angle near " in (path / "report.html").read_text()
    other = Trainer("GAIL", "Pendulum-v1", **tiny("GAIL")).save(tmp_path / "other")
    assert "holds no task reward" in call(capsys, "reward", "explain", other, expect=1).err


def closeness(obs, action, next_obs):
    return {"closeness": np.exp(-np.abs(next_obs[:, 0]))}


def test_the_users_features_run_only_when_the_user_names_them(tmp_path, capsys):
    run = trainer(Slide, demos=Slide().demos(), reward_features=closeness)
    path, name = run.save(tmp_path), f"{__name__}:closeness"
    assert call(capsys, "reward", "explain", path).out.startswith("Wants closeness near 1:")
    step = ([0.5], [-1.0], [0.25], False)
    assert load_reward(path, features=name)(*step) == run.reward(*step)
    assert LearnedReward(Slide(), path, features=closeness).reward(*step) == run.reward(*step)
    Trainer("RAC", Slide, **tiny("RAC", reward=path, reward_features=name)).train(100)
    Trainer.load(path, Slide, reward_features=name)
    uses = load_reward, partial(Trainer.load, env=Slide), lambda p: Trainer("RAC", Slide, reward=p)
    for use in uses:
        with pytest.raises(InputError, match=f"'{name}', which a stored file may not call"):
            use(path)
    with pytest.raises(InputError, match="needs the feature 'closeness'"):
        load_reward(path, features=lambda *_: {})(*step)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"observation_names": ["a", "a", "b"]}, "needs 3 different names"),
        ({"reward_features": "nowhere:features"}, "Cannot import"),
        ({"reward_features": lambda obs: {}}, "'reward_features' failed"),
        ({"reward_features": lambda *step: step[0]}, "must return a dict"),
        ({"reward_features": lambda *step: {"all": step[0]}}, "one number for each"),
        ({"reward_features": lambda *step: {"odd": step[1] * np.nan}}, "NaN or inf for 'odd'"),
    ],
)
def test_bad_options_are_refused_before_training(config, message):
    with pytest.raises(InputError, match=message):
        trainer("Pendulum-v1", **config)


@pytest.mark.parametrize(
    ("env", "names"),
    [
        ("HalfCheetah-v4", {0: "height", 2: "bthigh angle", 8: "forward velocity"}),
        ("Ant-v5", {0: "height", 13: "forward velocity", 27: "observation[27]"}),
        (Maze, {0: "[room = 1]", 4: "view[1]"}),
    ],
)
def test_columns_are_named_by_joints_and_keys(env, names):
    found = observation_names(make_env(env))
    assert {column: found[column] for column in names} == names


def test_a_tables_headers_name_the_terms_unless_the_user_does(tmp_path):
    table = pd.DataFrame({key: np.ravel(column) for key, column in Slide().demos().items()})
    table = table.rename(columns={"observations": "offset"}).drop(columns="next_observations")
    columns = {"observations": ["time", "offset"]}
    demos = load_demos(table.assign(time=1.0), Slide, columns=columns, drop_columns=[0])
    demos.write(tmp_path / "demos.safetensors")
    demos = Demonstrations.read(tmp_path / "demos.safetensors")
    for config, name in (({}, "offset"), ({"observation_names": ["x"]}, "x")):
        assert (
            trainer(Slide, demos=demos, **config).reward.model.terms[0].wish.quantity.name == name
        )
