"""Which rows are steps, what each column means, and how episodes ended."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from demo_tasks import (
    Corridor,
    Reach,
    assert_steps,
    balancing,
    cut,
    joined,
    reaching,
    record,
    swinging,
)

from rairl_ray import load_demos
from rairl_ray.errors import InputError

CARTPOLE, PENDULUM = "CartPole-v1", "Pendulum-v1"
FALLS, SWINGS = record(CARTPOLE, balancing), record(PENDULUM, swinging)
RETURNS = [one["rewards"].sum() for one in FALLS]
LONGEST = max(len(one["actions"]) for one in FALLS)


def known(rows):
    return (0, None if "next_obs" in rows else -1)


@pytest.mark.parametrize("extra", [(), ("next_obs",)])
def test_an_end_without_a_flag_is_a_termination_only_if_the_task_ends_there(extra):
    episodes = [FALLS[0], cut(FALLS[1], -1), cut(FALLS[2], 9), FALLS[3]]
    rows = joined(episodes, "episode", "rewards", *extra)
    demos = load_demos(rows, CARTPOLE)
    assert_steps(demos, episodes, known(rows))
    assert demos.finished.tolist() == [True, False, False, True]
    assert demos.mean_return == (RETURNS[0] + RETURNS[3]) / 2
    assert load_demos(rows).terminations == 0


def test_ends_without_a_flag_under_noise():
    episodes = record(Reach, reaching, 8, noise=0.3)
    assert sum(one["terminated"][-1] for one in episodes) == 8
    assert load_demos(joined(episodes, "episode"), Reach, {"noise": 0.3}).terminations == 8
    stopped = [cut(one, 5 + number) for number, one in enumerate(episodes)]
    assert load_demos(joined(stopped, "episode"), Reach, {"noise": 0.3}).terminations == 0


def test_ends_without_a_flag_where_steps_cannot_be_replayed():
    config = {"hidden": True, "radius": 2.5}
    episodes = record(Reach, reaching, 30, **config)
    assert load_demos(joined(episodes, "episode"), Reach, config).terminations >= 29
    stopped = [
        cut(one, len(one["actions"]) // 3 + number % 3) for number, one in enumerate(episodes)
    ]
    assert load_demos(joined(stopped[:5], "episode"), Reach, config).terminations == 0


@pytest.mark.parametrize("hidden", [False, True])
def test_done_at_a_custom_tasks_own_limit(hidden):
    episodes = [*record(Reach, reaching, 3), *record(Reach, None, 1)]
    assert len(episodes[-1]["actions"]) == 37
    demos = load_demos(joined(episodes, "dones"), Reach, {"hidden": hidden})
    assert demos.episode_terminated.tolist() == [True, True, True, False]
    assert demos.finished.all()


def test_done_at_a_stop_is_neither_a_termination_nor_a_whole_episode():
    rows = joined([FALLS[0], cut(FALLS[1], 8), FALLS[2]], "dones")
    rows["dones"][len(FALLS[0]["actions"]) + 7] = True
    demos = load_demos(rows, CARTPOLE)
    assert demos.episode_terminated.tolist() == demos.finished.tolist() == [True, False, True]


@pytest.mark.parametrize("env", [PENDULUM, None])
def test_a_cut_off_episode_does_not_set_the_return(env):
    demos = load_demos(joined([*SWINGS[:3], cut(SWINGS[3], 30)], "episode", "rewards"), env)
    assert demos.finished.tolist() == [True, True, True, False]
    assert demos.mean_return == pytest.approx(np.mean([e["rewards"].sum() for e in SWINGS[:3]]))


def test_rewards_that_are_all_zero_give_no_return():
    demos = load_demos(joined(SWINGS, "dones") | {"rewards": np.zeros(800)}, PENDULUM)
    assert np.isnan(demos.returns).all()


def padded(episode, keys, mode, **how):
    rows = joined([episode], *keys)
    after = LONGEST + 3 - len(rows["actions"])
    if mode == "nan":
        rows, mode, how = (
            {k: np.float32(v) for k, v in rows.items()},
            "constant",
            {"constant_values": np.nan},
        )
    return {
        k: np.pad(v, [(0, after)] + [(0, 0)] * (v.ndim - 1), mode, **how) for k, v in rows.items()
    }


@pytest.mark.parametrize("mode", ["constant", "edge", "nan"])
@pytest.mark.parametrize("keys", [("dones",), ("dones", "next_obs"), ("next_obs",), ()], ids=str)
def test_padding_is_no_step(mode, keys):
    parts = [padded(one, ("rewards", *keys), mode) for one in FALLS]
    rows = {key: np.stack([part[key] for part in parts]) for key in parts[0]}
    demos = load_demos(rows, CARTPOLE)
    assert demos.lengths.tolist() == demos.returns.tolist() == RETURNS
    assert demos.terminations == 4


@pytest.mark.parametrize("layout", ["flat", "stacked", "T + 1"])
def test_done_that_stays_on_over_the_padding(layout):
    parts = [padded(one, ("dones", "next_obs"), "constant") for one in FALLS]
    rows = {key: np.stack([part[key] for part in parts]) for key in parts[0]}
    rows["dones"] = rows["dones"].cumsum(1) > 0
    if layout == "flat":
        rows = {key: np.concatenate(array) for key, array in rows.items()}
    if layout == "T + 1":
        rows["obs"] = np.hstack([rows["obs"][:, :1], rows.pop("next_obs")])
    assert_steps(load_demos(rows, CARTPOLE), FALLS)


def test_lengths_and_marks_say_what_is_padding():
    parts = [padded(one, (), "wrap") for one in FALLS]
    rows = {key: np.stack([part[key] for part in parts]) for key in parts[0]}
    lengths = np.int64(RETURNS)
    for marks in ({"lengths": lengths}, {"obs_is_pad": np.arange(LONGEST + 3) >= lengths[:, None]}):
        assert_steps(load_demos(rows | marks, CARTPOLE), FALLS, (0, -1))


@pytest.mark.parametrize("extra", [(), ("next_obs",)])
@pytest.mark.parametrize("stop", [None, 15])
def test_a_buffers_unfilled_tail_is_no_step(extra, stop):
    episodes = [*FALLS[:3], cut(FALLS[3], stop)]
    rows = {
        k: np.concatenate([v, 0 * v[:50]]) for k, v in joined(episodes, "dones", *extra).items()
    }
    assert_steps(load_demos(rows, CARTPOLE), episodes, known(rows))


@pytest.mark.parametrize(
    "extra", [(), ("next_obs",), ("rewards",), ("next_obs", "rewards")], ids=str
)
def test_a_row_that_only_resets_is_no_step(extra):
    parts = FALLS[:1]
    for episode in FALLS[1:]:
        reset = {key: 0 * values[:1] for key, values in episode.items()}
        reset |= {"obs": parts[-1]["next_obs"][-1:], "next_obs": episode["obs"][:1]}
        parts = [*parts, reset, episode]
    demos = load_demos(joined(parts, "terminated", "truncated", *extra), CARTPOLE)
    assert demos.lengths.tolist() == RETURNS
    assert demos.transitions == sum(RETURNS) - ("next_obs" not in extra)
    np.testing.assert_array_equal(
        demos.next_observations[demos.terminated][0], FALLS[0]["next_obs"][-1]
    )


def test_flags_that_are_stored_with_the_next_reset():
    rows = joined(FALLS, "dones")
    demos = load_demos(rows | {"dones": np.append(False, rows["dones"][:-1])}, CARTPOLE)
    assert (demos.lengths.tolist(), demos.terminations) == (RETURNS, 3)


@pytest.mark.parametrize("extra", [(), ("next_obs",)])
def test_step_by_env_is_not_episode_by_step(extra):
    lanes = [record(CARTPOLE, balancing, 8, seed) for seed in range(3)]
    parts = [cut(joined(lane, "dones", *extra), 150) for lane in lanes]
    rows = {key: np.stack([part[key] for part in parts], 1) for key in parts[0]}
    episodes = []
    for lane in lanes:
        starts = np.cumsum([0, *(len(one["actions"]) for one in lane)])
        episodes += [cut(one, 150 - at) for one, at in zip(lane, starts, strict=False) if at < 150]
    demos = load_demos(rows, CARTPOLE)
    assert_steps(demos, episodes, known(rows))
    assert demos.finished.tolist() == demos.episode_terminated.tolist()


def test_many_short_episodes_that_look_alike_stay_episodes():
    episodes = [cut(one, 5) for one in record(CARTPOLE, lambda *_: 1, 40)]
    rows = {key: np.stack([one[key] for one in episodes]) for key in ("obs", "actions")}
    assert_steps(load_demos(rows, CARTPOLE), episodes, (0, -1))


def test_a_closing_row_has_no_action_and_no_reward():
    def closed(one):
        nothing = {key: np.full_like(values[:1], np.nan, float) for key, values in one.items()}
        return [one, nothing | {"obs": one["next_obs"][-1:]}]

    parts = [part for one in SWINGS for part in closed(one)]
    rows = {
        key: np.concatenate([part[key] for part in parts]) for key in ("obs", "actions", "rewards")
    }
    rows["episode"] = np.repeat(range(4), 201)
    assert_steps(load_demos(rows, PENDULUM), SWINGS)
    rows["actions"][300] = np.nan
    with pytest.raises(InputError, match=r"'actions' has nan .* in row"):
        load_demos(rows, PENDULUM)


def test_rows_after_the_task_has_ended_are_no_steps():
    class Heedless(gym.Wrapper):
        def step(self, action):
            *result, _, truncated, info = self.env.step(action)
            return *result, False, truncated, info

    push = lambda observation, _: 2 * int(observation[1] > 0)  # noqa: E731
    long = record(lambda: Heedless(gym.make("MountainCar-v0", max_episode_steps=175)), push, 2)
    demos = load_demos(joined(long, "episode"), "MountainCar-v0")
    true = record("MountainCar-v0", push, 2)
    assert demos.lengths.tolist() == [len(one["actions"]) for one in true]
    assert demos.terminations == 2


@pytest.mark.parametrize("env", [Corridor, "FrozenLake-v1"])
@pytest.mark.parametrize(
    "keys",
    [
        ("dones",),
        ("dones", "next_obs"),
        ("episode", "dones"),
        ("terminated", "truncated", "next_obs"),
    ],
    ids=str,
)
def test_no_real_step_is_taken_for_a_filler(env, keys):
    """Zero states, rests, one-step episodes and rows without reward are all real here."""
    for seed in range(12):
        episodes = record(env, None, 2 + seed, seed)
        rows = joined(episodes, "rewards", *keys)
        demos = load_demos(rows, env, check_dynamics=False)
        assert demos.lengths.tolist() == [len(one["actions"]) for one in episodes], demos.notes


def table(episodes):
    rows = joined(episodes, "episode")
    columns = {f"obs_{number}": column for number, column in enumerate(rows["obs"].T)}
    return pd.DataFrame(columns | {"action": rows["actions"][:, 0], "episode": rows["episode"]})


@pytest.mark.parametrize(
    "temperature",
    [
        np.random.default_rng(0).normal(20, 1, 800),
        np.random.default_rng(0).integers(18, 23, 800),
        20 + np.sin(np.arange(800) / 30),
        np.linspace(90, 20, 800),
    ],
    ids=["noisy", "whole", "wavy", "cooling"],
)
@pytest.mark.parametrize("columns", [{}, {"observations": "obs_*", "actions": "action"}])
def test_unrelated_columns_take_no_role(temperature, columns):
    frame = table(SWINGS).assign(T=temperature, R=8.3, A=1.0, S=2.0)
    demos = load_demos(frame, PENDULUM, columns=columns)
    assert_steps(demos, SWINGS, (0, -1))
    assert demos.mean_return is None


def test_letters_that_are_roles():
    frame = table(SWINGS).rename(
        columns=lambda name: name.replace("obs", "s").replace("action", "a")
    )
    frame = frame.assign(t=np.tile(np.arange(200) * 0.05, 4), r=1.0)
    demos = load_demos(frame.sort_values(["episode", "a"]), PENDULUM)
    assert_steps(demos, SWINGS, (0, -1))
    assert demos.mean_return == 200


def test_the_third_column_is_not_spinning_ups_successor():
    assert_steps(
        load_demos(table(SWINGS).rename(columns=lambda n: n.replace("_", ""))), SWINGS, (0, -1)
    )


def test_numbered_episodes_that_never_leave_the_zero_state_are_no_padding():
    episodes = record(Corridor, lambda *_: 0, 8)
    assert_steps(load_demos(joined(episodes, "episode"), Corridor), episodes, (0, -1))


def test_an_empty_reward_column_is_no_reward():
    rows = joined(record("Pendulum-v1", swinging, 1))
    assert load_demos(rows | {"rewards": np.full(200, np.nan)}).mean_return is None
