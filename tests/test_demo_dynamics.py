"""A file's steps are tried in the environment: repaired, refused, or left as they are."""

import random
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from demo_tasks import Reach, assert_steps, cut, joined, reaching, record, swinging

from rairl_ray import load_demos
from rairl_ray.demos.dynamics import simulator
from rairl_ray.demos.load import read_demos
from rairl_ray.demos.reading import Reading
from rairl_ray.demos.write import write_episodes
from rairl_ray.envs.facts import EnvFacts
from rairl_ray.errors import InputError

PENDULUM = "Pendulum-v1"
SWINGS, REACHES = record(PENDULUM, swinging), record(Reach, reaching, 12)
ROWS = joined(SWINGS, "dones")


def bundled(name):
    demos = load_demos(name)
    return demos, {"obs": demos.observations, "actions": demos.actions, "episode": demos.episode}


def said(demos, words):
    return any(words in note for note in demos.notes)


@pytest.mark.parametrize(
    ("env", "policy", "config"),
    [
        (PENDULUM, swinging, {}),
        # Its action changes only a few times in an episode.
        ("MountainCar-v0", lambda observation, _: 2 * int(observation[1] > 0), {}),
        ("Taxi-v3", None, {}),
        (Reach, reaching, {"noise": 0.2}),
        (Reach, reaching, {"hidden": True}),
    ],
)
def test_rows_logged_after_the_action(env, policy, config):
    episodes = record(env, policy, 6, **config)
    rows = joined(episodes, "next_obs", "terminated", "truncated")
    late = rows.pop("next_obs")
    assert_steps(load_demos(rows, env, config), episodes, (0, -1))
    assert_steps(load_demos(rows | {"obs": late}, env, config), episodes, (1, None))


def test_the_setting_decides_the_timing():
    late = ROWS | {"obs": joined(SWINGS, "next_obs")["next_obs"]}
    assert_steps(load_demos(late, observed="after"), SWINGS, (1, None))
    as_it_is = load_demos(late, PENDULUM, observed="before")
    np.testing.assert_array_equal(as_it_is.observations[0], late["obs"][0])


def test_one_array_that_was_stored_as_both_observations():
    late = joined(SWINGS, "next_obs")["next_obs"]
    assert_steps(load_demos(ROWS | {"obs": late, "next_obs": late}, PENDULUM), SWINGS, (1, None))


@pytest.mark.parametrize("convert", [lambda a: a / 2, lambda a: a / 4 + 0.5, lambda a: a * 20])
def test_actions_in_other_units(convert):
    demos = load_demos(ROWS | {"actions": convert(ROWS["actions"])}, PENDULUM)
    assert_steps(demos, SWINGS, (0, -1))


def test_rllibs_columns_with_actions_in_the_environments_units(tmp_path):
    rows = joined(SWINGS, "next_obs", "episode")
    rows["new_obs"], rows["eps_id"] = rows.pop("next_obs"), rows.pop("episode")
    pd.DataFrame({key: list(values) for key, values in rows.items()}).to_parquet(tmp_path / "d.pq")
    assert_steps(load_demos(tmp_path / "d.pq", PENDULUM), SWINGS)


def test_actions_that_would_nearly_all_be_clipped_are_refused():
    rows = ROWS | {"actions": 30 + ROWS["actions"]}
    with pytest.raises(InputError, match="demo_action_range"):
        load_demos(rows, PENDULUM, check_dynamics=False)
    assert_steps(load_demos(rows, PENDULUM, action_range=[28, 32]), SWINGS, (0, -1))


@pytest.mark.parametrize("config", [{}, {"hidden": True}])
def test_parts_in_another_order(config):
    rows = joined(REACHES, "dones")
    goal, position, velocity = np.split(rows["obs"], 3, axis=1)
    flat = rows | {"obs": np.hstack([velocity, position, goal])}
    assert_steps(load_demos(flat, Reach, config), REACHES, (0, -1))
    swapped = rows | {"actions": rows["actions"][:, ::-1]}
    assert_steps(load_demos(swapped, Reach, config), REACHES, (0, -1))


def test_named_parts_need_no_simulator():
    rows = joined(REACHES, "dones")
    goal, position, velocity = np.split(rows.pop("obs"), 3, axis=1)
    rows |= {"obs_velocity_1": velocity[:, 1], "obs_velocity_0": velocity[:, 0]}
    rows |= {"obs_position": position, "obs_goal": goal}
    assert_steps(load_demos(rows, Reach, check_dynamics=False), REACHES, (0, -1))


@pytest.mark.parametrize(
    ("convert", "cause"),
    [
        (lambda o: (o - o.mean(0)) / o.std(0), "normalised"),
        (lambda o: (o - 0.5) / (0.6 * o.std(0)), "outside the observation space"),
        (lambda o: o * [1, 1, 180 / np.pi], r"columns \[2\] seem to be in degrees"),
    ],
)
def test_observations_in_other_units_are_refused(convert, cause):
    rows = ROWS | {"obs": convert(ROWS["obs"])}
    with pytest.raises(InputError, match=f"{cause}.*demo_check_dynamics"):
        load_demos(rows, PENDULUM)
    assert load_demos(rows, PENDULUM, check_dynamics=False).transitions == 796


def test_mujoco():
    true, rows = bundled("Hopper-v5")
    assert load_demos(rows, "Hopper-v5").notes[0].startswith("There are no rewards")
    for wrong, first in (
        ({"obs": true.next_observations}, 1),
        ({"obs": np.roll(rows["obs"], 6, 1)}, 0),
    ):
        demos = load_demos(rows | wrong, "Hopper-v5")
        np.testing.assert_array_equal(demos.observations[:9], true.observations[first : first + 9])
        np.testing.assert_array_equal(demos.actions[:9], true.actions[first : first + 9])
    angles = np.where(np.isin(range(11), [0, 5, 6]), 1, 180 / np.pi)
    with pytest.raises(InputError, match="degrees"):
        load_demos(rows | {"obs": rows["obs"] * angles}, "Hopper-v5")
    with pytest.raises(InputError, match="another task"):
        load_demos(bundled("HalfCheetah-v5")[1], "Walker2d-v5")


@pytest.mark.parametrize(
    ("name", "config"),
    [
        (PENDULUM, {"g": 4.0}),
        ("Hopper-v5", {"motor_scale": 0.5}),
        ("HalfCheetah-v5", {"mass_scale": 2}),
    ],
)
def test_other_dynamics_load_unchanged_with_a_line(name, config):
    rows = bundled(name)[1]
    demos = load_demos(rows, name, config)
    assert said(demos, "other dynamics")
    assert demos.digest() == load_demos(rows, name, check_dynamics=False).digest()


@pytest.mark.parametrize("motor", [0.4, 2.5])
def test_other_motors_are_not_taken_for_other_units(motor):
    gentle = record(Reach, lambda *given: reaching(*given) / 3)
    assert_steps(load_demos(joined(gentle, "dones"), Reach, {"motor": motor}), gentle, (0, -1))


@pytest.mark.parametrize("name", [PENDULUM, "Acrobot-v1", "HalfCheetah-v5"])
@pytest.mark.parametrize("kept", [slice(10), slice(40, 50), slice(None, None, 7)], ids=str)
def test_honest_scraps_are_left_as_they_are(name, kept):
    rows = {key: values[kept] for key, values in bundled(name)[1].items()}
    demos, plain = load_demos(rows, name), load_demos(rows, name, check_dynamics=False)
    for field in ("observations", "actions", "next_observations"):
        np.testing.assert_array_equal(
            getattr(demos, field)[demos.has_successor], getattr(plain, field)
        )


class Watched(gym.Wrapper):
    """Pendulum with a reward that is no number."""

    def __init__(self, pause=0.0):
        super().__init__(gym.make(PENDULUM))
        self.pause, self.steps = pause, 0

    def step(self, action):
        time.sleep(self.pause)
        self.steps += 1
        observation, _, *rest = self.env.step(action)
        return observation, None, *rest


def test_an_instance_is_checked_through_a_copy_and_its_reward_is_not_used():
    env = Watched()
    assert_steps(load_demos(ROWS | {"actions": ROWS["actions"] / 2}, env), SWINGS, (0, -1))
    assert env.steps == 0


class Gusty(Watched):
    def step(self, action):
        return super().step(action + 0.2 * np.random.normal() + 0.1 * random.random())


def test_the_global_generators_neither_matter_nor_move():
    notes = set()
    for seed in range(3):
        random.seed(seed)
        np.random.seed(seed)
        notes.add(load_demos(joined(record(PENDULUM, swinging, g=4), "dones"), Gusty).notes)
        assert random.random() == random.Random(seed).random()
        assert np.random.random() == np.random.RandomState(seed).random()
    assert len(notes) == 1


def test_a_slow_simulator_is_given_up(monkeypatch):
    monkeypatch.setattr(simulator, "_PLAY_SECONDS", 0.1)
    env = Watched(0.02)
    demos = load_demos(ROWS, lambda: env)
    assert said(demos, "not tried") and env.steps <= 6
    assert_steps(demos, SWINGS, (0, -1))


def test_what_is_already_understood_makes_no_environment(tmp_path):
    load_demos(ROWS, PENDULUM).write(tmp_path / "d.safetensors")
    facts = EnvFacts.of(PENDULUM)
    facts = EnvFacts(facts.name, facts.spaces, 200, lambda: pytest.fail("It was made."))
    for source in (PENDULUM, tmp_path / "d.safetensors", load_demos(ROWS)):
        read_demos(source, facts, Reading())


def test_many_files_are_read_alike_for_the_price_of_a_few():
    files = [cut(ROWS | {"actions": ROWS["actions"] / 2}, at, at + 20) for at in range(0, 800, 20)]
    few, many = Watched(), Watched()
    load_demos(files[:8], lambda: few)
    demos = load_demos(files, lambda: many)
    np.testing.assert_allclose(demos.actions[-19:], ROWS["actions"][-20:-1], atol=1e-6)
    assert many.steps < 2 * few.steps


def test_neither_torch_nor_ray_is_imported():
    code = """import sys, numpy as np, rairl_ray.demos.write
from rairl_ray import load_demos
demos = load_demos("CartPole-v1")
load_demos({"obs": demos.observations[:99], "actions": demos.actions[:99]}, "CartPole-v1")
assert not {"torch", "ray"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_bundled_sets_keep_their_digests():
    """Run ids depend on them."""
    digests = {
        "Walker2d-v5": "d5906383e971f147",
        "Acrobot-v1": "b916b114ea77bbd2",
        "rairl/BermudaWorld-v0": "4dac115f9651fa29",
        "rairl/DenseBandit-v0": "c78cd2a1ef0581e6",
    }
    assert {name: load_demos(name, name).digest() for name in digests} == digests


def test_recording_overwrites_nothing(tmp_path):
    class Episode:
        observations, actions, rewards, terminated = [[0], [1]], [[2.0]], [3], False

    write_episodes(tmp_path / "d.npz", [Episode], "Task")
    written = (tmp_path / "d.npz").read_bytes()
    with pytest.raises(InputError, match=r"d\.npz exists"):
        write_episodes(tmp_path / "d.npz", [Episode, Episode], "Task")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [written]
