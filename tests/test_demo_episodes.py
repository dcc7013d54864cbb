"""What demonstrations mean, whatever their format."""

import json
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from demo_files import ENV, assert_holds, random_episodes, rows_of
from helpers import Counter, call

from rairl_ray import load_demos
from rairl_ray.errors import InputError

gym.register("CountToThree-v0", Counter, max_episode_steps=3)
COUNTING = {"obs": [0, 1, 2, 0, 1, 2], "actions": [0.0] * 6, "dones": [0, 0, 1, 0, 0, 1]}


def pairs(demos):
    return np.hstack([demos.observations, demos.next_observations]).tolist()


def test_done_at_the_time_limit_is_no_termination():
    demos = load_demos(COUNTING | {"next_obs": [1, 2, 3] * 2}, "CountToThree-v0")
    assert (demos.episodes, demos.transitions, demos.terminations) == (2, 6, 0)
    longer = {"max_episode_steps": 9, "terminates": True}
    assert load_demos(COUNTING, "CountToThree-v0", longer).terminations == 2


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ({"obs": [0, 1, 2, 3] * 2}, [[0, 1], [1, 2], [2, 3]]),
        (
            {"obs": [[[0], [1], [2], [3]]] * 2, "actions": [[0] * 3] * 2, "dones": [[0, 0, 1]] * 2},
            [[0, 1], [1, 2], [2, 3]],
        ),
        ({}, [[0, 1], [1, 2]]),
        ({"next_obs": [1, 2, 0] * 2}, [[0, 1], [1, 2]]),
    ],
    ids=["T + 1 observations", "stacked episodes", "T observations", "the reset leaked in"],
)
def test_no_transition_crosses_an_episode(layout, expected):
    assert pairs(load_demos(COUNTING | layout, "CountToThree-v0")) == expected * 2


def test_a_termination_is_kept_without_its_successor():
    demos = load_demos(COUNTING, Counter, {"terminates": True})
    assert (demos.transitions, demos.observations[demos.terminated].tolist()) == (4, [[2], [2]])


def test_an_unfinished_episode_is_neither_terminated_nor_averaged():
    rows = {
        "obs": [0, 1, 2, 0, 1],
        "actions": [0] * 5,
        "dones": [0, 0, 1, 0, 0],
        "rewards": [1] * 5,
    }
    demos = load_demos(rows, Counter, {"terminates": True})
    assert (demos.episodes, demos.terminations, demos.mean_return) == (2, 1, 3)


def test_missing_rows_make_no_transition():
    rows = {"obs": [0, 1, 2, 7, 8], "actions": [0] * 5, "step": [0, 1, 2, 7, 8]}
    assert pairs(load_demos(rows, Counter)) == [[0, 1], [1, 2], [7, 8]]


def test_unmarked_episodes_need_a_setting():
    whole = load_demos("CartPole-v1")
    rows = {"obs": whole.observations, "actions": whole.actions}
    with pytest.raises(InputError, match="demo_boundaries"):
        load_demos(rows, "CartPole-v1")
    for boundaries in ("jumps", 500, [0, 500, 1000, 1500, 2000]):
        demos = load_demos(rows, "CartPole-v1", boundaries=boundaries)
        assert (demos.lengths.tolist(), demos.terminations) == ([500] * 5, 0)
        assert demos.mean_return is None


def test_a_shorter_limit_of_the_recorder_is_no_termination():
    rows = {
        "obs": np.zeros((400, 4)),
        "actions": np.zeros(400),
        "dones": np.arange(400) % 200 == 199,
    }
    assert load_demos(rows, "CartPole-v1").terminations == 0


def test_actions_are_clipped_rescaled_or_refused():
    rows = {"obs": [0, 1, 2, 3], "actions": [0.5, -5, 1]}
    demos = load_demos(rows, Counter)
    assert demos.actions.ravel().tolist() == [0.5, -2, 1]
    assert "Clipped 1 action values" in demos.notes[0]
    assert load_demos(
        rows, Counter, action_range=[-5, 5]
    ).actions.ravel().tolist() == pytest.approx([0.2, -2, 0.4])
    with pytest.raises(InputError, match="'actions' has 900 in row 1"):
        load_demos(rows | {"actions": [0, 900, 0]}, Counter)


@pytest.mark.parametrize("dtype", [np.float64, np.float16])
def test_types_and_spare_axes_change_nothing(dtype):
    episodes = random_episodes(0)
    rows = {key: a.astype(dtype).reshape(len(a), -1) for key, a in rows_of(episodes).items()}
    assert_holds(load_demos(rows, ENV), episodes)


@pytest.mark.parametrize("actions", [[0.0, 1.0], [[0], [1]], [[1, 0], [0, 1]]])
def test_discrete_actions_in_any_layout(actions):
    demos = load_demos({"obs": np.zeros((3, 4)), "actions": actions}, "CartPole-v1")
    assert demos.actions.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("env", "rows", "message"),
    [
        ("Ant-v5", {"obs": np.zeros((3, 27))}, r"\(3, 27\).*\(105,\).*Ant-v4"),
        ("Pendulum-v1", {"obs": [[0, 0, 0, t] for t in (9, 8, 7)]}, r"demo_drop_columns: \[3\]"),
        ("Pendulum-v1", {"actions": np.zeros((3, 2))}, r"'actions' has shape \(3, 2\)"),
        ("Pendulum-v1", {"rewards": [0, np.nan, 0]}, "'rewards' has nan .* in row 1"),
        ("Pendulum-v1", {"rewards": [0, 0]}, "'rewards' has 2 rows"),
        ("Pendulum-v1", {"obs": np.zeros((0, 3)), "actions": []}, "no steps"),
        ("CartPole-v1", {"obs": np.zeros((3, 4)), "actions": [0, 0.5, 1]}, "0.5 in row 1"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_file_and_the_cause(env, rows, message, tmp_path):
    np.savez(tmp_path / "bad.npz", **{"obs": np.zeros((3, 3)), "actions": np.zeros(3)} | rows)
    with pytest.raises(InputError, match=f"bad.npz: .*{message}"):
        load_demos(tmp_path / "bad.npz", env)


def test_another_task_of_the_same_shape_is_refused():
    with pytest.raises(InputError, match="recorded on HalfCheetah-v5"):
        load_demos("HalfCheetah-v5", "Walker2d-v5")


def test_choosing_episodes_columns_and_every_nth_step():
    episodes = random_episodes(1)
    rows = rows_of(episodes)
    for choice, chosen in ((2, episodes[:2]), ("-2:", episodes[-2:]), ([0, 2], episodes[0:3:2])):
        assert_holds(load_demos(rows, ENV, episodes=choice), chosen)
    np.testing.assert_array_equal(load_demos(rows, ENV, subsample=5).actions, rows["actions"][::5])
    wider = {
        key: np.insert(rows[key], 1, 9, axis=1) for key in ("observations", "next_observations")
    }
    assert_holds(load_demos(rows | wider, ENV, drop_columns=1), episodes)
    with pytest.raises(InputError, match="demo_episodes"):
        load_demos(rows, ENV, episodes=99)


def test_loading_takes_at_most_three_times_the_arrays_memory(tmp_path):
    observations = np.random.default_rng(0).random((200_001, 17), np.float32)
    arrays = {
        "obs": observations[:-1],
        "next_obs": observations[1:],
        "actions": observations[1:, :6],
    }
    np.savez(tmp_path / "d.npz", **arrays, dones=np.arange(200_000) % 1000 == 999)
    tracemalloc.start()
    load_demos(tmp_path / "d.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * sum(array.nbytes for array in arrays.values())


def test_inspect(capsys):
    found = json.loads(
        call(capsys, "demos", "inspect", "Acrobot-v1", "--env", "Acrobot-v1", "--json").out
    )
    # Each step costs 1, except the last of an episode.
    assert (found["episodes"], found["terminations"]) == (5, 5)
    assert found["transitions"] == pytest.approx(5 * (1 - found["mean_return"]))
    assert "mean return       500.00" in call(capsys, "demos", "inspect", "CartPole-v1").out
    assert (
        "'nothing.npz' do not exist"
        in call(capsys, "demos", "inspect", "nothing.npz", expect=1).err
    )
