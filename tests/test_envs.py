from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Text
from gymnasium.utils.env_checker import check_env
from helpers import Counter, Maze

from rairl_ray.bundled import bundled_demos
from rairl_ray.demos import load_demos
from rairl_ray.envs.bermuda import nearest_target
from rairl_ray.envs.make import make_env, trusted_env
from rairl_ray.errors import InputError
from rairl_ray.experiments.playback import Playback
from rairl_ray.rollout.player import Player, sampling_from
from rairl_ray.spaces import Spaces


@pytest.mark.parametrize("name", ["DenseBandit", "SparseBandit", "BermudaWorld", "RandomMdp"])
def test_the_small_tasks_are_proper_environments(name):
    check_env(gym.make(f"rairl/{name}-v0").unwrapped, skip_render_check=True)


def test_the_bermuda_expert_has_its_known_shares_and_length():
    player = Player(partial(make_env, "rairl/BermudaWorld-v0"), [0])
    expert = sampling_from(player.env.unwrapped.expert_probabilities)
    played = list(player.play(expert, 2000, keep_observations=True))
    reached = nearest_target(np.array([one.observations[-1] for one in played]))
    np.testing.assert_allclose(np.bincount(reached) / 2000, [0.08, 0.84, 0.08], atol=0.025)
    assert np.mean([len(one.actions) for one in played]) == pytest.approx(11.8, abs=0.2)


@pytest.mark.parametrize("name", ["Hopper-v5", "Walker2d-v5", "HalfCheetah-v5", "Ant-v5"])
def test_the_bundled_experts_really_run(name, tmp_path):
    playback = Playback(name, None, None, seed=7)
    assert playback.summarize(playback.record(4, tmp_path / "d.npz", 0.1))["return_mean"] > 3000
    demos = load_demos(name, name)
    assert demos.mean_return > 3000
    std = playback.policy.pack.distribution(demos.observations[None]).log_std.exp()
    np.testing.assert_allclose(std, 0.1, rtol=1e-5)


@pytest.mark.parametrize("name", bundled_demos())
def test_bundled_demonstrations_fit_their_environment_whole(name):
    demos = load_demos(name, name)
    assert demos.transitions == demos.lengths.sum()


def test_actions_are_scaled_to_the_box():
    spaces = Spaces(Box(0, 1), Box(np.float32([[0, -2]]), np.float32([[10, 2]])))
    np.testing.assert_allclose(spaces.decode(np.arctanh([0.5, -0.5])), [[7.5, -1]])
    np.testing.assert_allclose(np.tanh(spaces.encode([[7.5, 9]])), [0.5, 0.98], rtol=1e-6)


def test_observations_flatten_as_in_gymnasium_and_survive_json():
    spaces = Spaces.from_json(Spaces(Maze.observation_space, Maze.action_space).to_json())
    assert (spaces.observation, spaces.action) == (Maze.observation_space, Maze.action_space)
    observation = Maze().reset(seed=0)[0]
    expected = gym.spaces.flatten(Maze.observation_space, observation)
    np.testing.assert_array_equal(spaces.flatten(observation), expected)


@pytest.mark.parametrize(
    "pair", [(Text(3), Discrete(2)), (Box(0, 1), MultiDiscrete([2])), (Box(0, 1), Box(0, np.inf))]
)
def test_other_spaces_are_refused_with_what_works(pair):
    with pytest.raises(InputError, match="Actions can be Discrete or a Box"):
        Spaces(*pair)


gym.register("TestCounter-v0", Counter)


@pytest.mark.parametrize(
    "env",
    [
        "TestCounter-v0",
        "helpers:TestCounter-v0",
        "helpers:Counter",
        "helpers.Counter",
        Counter,
        lambda c: Counter(**c),
    ],
)
def test_every_way_to_name_an_environment_passes_its_config(env):
    assert make_env(env, {"terminates": True}).unwrapped.terminates


@pytest.mark.parametrize("name", ["os:system", "subprocess.run", "__main__:make"])
def test_a_stored_file_cannot_name_a_function(name):
    with pytest.raises(InputError, match="may not call"):
        trusted_env(name)


@pytest.mark.parametrize("key", ["motor_scale", "mass_scale"])
def test_a_mujoco_body_can_be_changed(key):
    usual, changed = (make_env("HalfCheetah-v5", c).unwrapped for c in ({}, {key: 2}))
    for env in (usual, changed):
        env.reset(seed=0)
        env.step(np.ones(6))
    forces = changed.data.qfrc_actuator.sum() / usual.data.qfrc_actuator.sum()
    masses = changed.model.body_subtreemass[0] / usual.model.body_subtreemass[0]
    assert (forces, masses) == pytest.approx((2, 1) if key == "motor_scale" else (1, 2))
    with pytest.raises(InputError, match=f"'{key}' must be a number above 0"):
        make_env("HalfCheetah-v5", {key: 0})
    with pytest.raises(InputError, match=key):
        make_env("Pendulum-v1", {key: 2})


@pytest.mark.parametrize(("expert", "arrives"), [("right", True), ("left", False)])
def test_the_maze_lets_through_only_at_its_gap(expert, arrives):
    env, script = (make_env("rairl/Maze-v0", {"gap": gap}) for gap in ("right", expert))
    observation, _ = env.reset(seed=0)
    for _ in range(100):
        observation, *_, info = env.step(script.unwrapped.expert_action(observation))
    assert info["is_success"] == arrives


def test_the_disabled_ant_has_two_short_weak_legs():
    whole, disabled = (make_env(name).unwrapped for name in ("Ant-v5", "rairl/DisabledAnt-v0"))
    assert whole.observation_space == disabled.observation_space
    gears, lengths = (
        getattr(disabled.model, key)[rows, column] / getattr(whole.model, key)[rows, column]
        for key, rows, column in (("actuator_gear", slice(8), 0), ("geom_size", slice(2, None), 1))
    )
    np.testing.assert_allclose(gears, [1 / 30] * 2 + [1] * 4 + [1 / 30] * 2)
    np.testing.assert_allclose(lengths, [1] * 6 + [1, 0.5, 0.5] * 2)
