"""Robot data sets, JSON, lone arrays, archives and the files that lie beside them."""

import json
import pickle
import random
import zipfile
from contextlib import suppress

import demo_files as files
import h5py
import numpy as np
import pytest
import zarr
from demo_files import ENV, assert_holds, random_episodes, rows_of, step_records, write_json
from demo_tasks import Reach, assert_steps, joined, reaching, record

from rairl_ray import load_demos
from rairl_ray.cli.main import rairl
from rairl_ray.demos import archive
from rairl_ray.errors import InputError

EPISODES = random_episodes(0)
ROWS = rows_of(EPISODES)
LENGTHS = [len(one["actions"]) for one in EPISODES]


def said(demos, words):
    return any(words in note for note in demos.notes)


@pytest.mark.parametrize("name", ["lerobot_3", "robomimic", "maniskill", "zarr_2", "json_steps"])
def test_inspect_needs_no_environment(name, tmp_path, capsys):
    assert rairl(["demos", "inspect", str(files.WRITERS[name](tmp_path, EPISODES)), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["episodes"], summary["steps"]) == (len(LENGTHS), sum(LENGTHS))
    assert (summary["observation_size"], summary["action_shape"]) == (3, [2])


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("imitation_npz", "Not used: 'infos'."),
        ("d4rl", "Not used: 'infos', 'metadata'."),
        ("robomimic", "Not used: 'states'."),
        ("lerobot_2", "Not used: 'observation.images.top'."),
        ("json_episodes", "Not used: 'version'."),
        ("maniskill", "Not read as demonstrations: 'demos.json'."),
    ],
)
def test_what_is_not_used_is_named(name, line, tmp_path):
    assert line in load_demos(files.WRITERS[name](tmp_path, EPISODES), ENV).notes


def test_lerobot_says_what_was_not_downloaded(tmp_path):
    folder = files.lerobot(2, tmp_path, EPISODES)
    second = folder / "data/chunk-000/episode_000001.parquet"
    second.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match=r"episode_000001\.parquet is damaged, or was not down"):
        load_demos(folder)
    second.unlink()
    assert said(load_demos(folder), f"holds {sum(LENGTHS) - LENGTHS[1]} frames, but")
    with pytest.raises(InputError, match="holds videos, which are not decoded"):
        load_demos(folder, columns={"observations": "observation.images.top"})


def test_lerobots_done_is_no_termination_in_a_set_without_a_success(tmp_path):
    folder = files.lerobot(3, tmp_path, EPISODES, **{"next.success": np.zeros(sum(LENGTHS), bool)})
    demos = load_demos(folder, ENV)
    assert (demos.lengths.tolist(), demos.terminations) == (LENGTHS, 0)


def test_parts_of_a_group_can_be_chosen(tmp_path):
    path = files.robomimic(tmp_path, EPISODES)
    demos = load_demos(path, columns={"observations": ["obs/grip*", "obs/eef"]})
    np.testing.assert_array_equal(demos.next_observations, ROWS["next_observations"][:, [2, 0, 1]])
    demos = load_demos(path, columns={"observations": "obs/eef"})
    assert "Not used: 'states', 'next_obs/gripper', 'obs/gripper'." in demos.notes
    with pytest.raises(InputError, match=r"parts are eef \(2\), gripper \(1\): choose them"):
        load_demos(path, "CartPole-v1")


def test_isaac_labs_takes_have_no_flags_and_more_parts_than_the_task(tmp_path):
    episodes = record(Reach, reaching, 6)
    takes = [
        {
            **dict(zip(("obs/goal", "obs/position", "obs/velocity"), np.hsplit(one["obs"], 3))),  # noqa: B905
            **dict.fromkeys(("actions", "obs/actions", "states/robot/pose"), one["actions"]),
        }
        for one in episodes
    ]
    path = files.hdf5_groups(tmp_path, "data/demo_{}", takes)
    with h5py.File(path, "a") as file:
        file.create_group("data/demo_1")
    demos = load_demos(path, Reach)
    assert_steps(demos, episodes, (0, -1))
    assert "Not used: 'states', 'observations/actions'." in demos.notes


def test_a_simulators_states_are_no_observations(tmp_path):
    take = {"states": ROWS["observations"], "actions": ROWS["actions"]}
    path = files.hdf5_groups(tmp_path, "data/demo_{}", [take])
    with h5py.File(path, "a") as file:
        file["data"].attrs["env_args"] = "{}"
    with pytest.raises(InputError, match="states, but no observations"):
        load_demos(path)
    assert load_demos(path, columns={"observations": "states"}).episodes == 1


def test_maniskills_flags_stay_on_while_it_records(tmp_path):
    steps = np.arange(8)
    take = {"obs": np.arange(9.0), "actions": steps / 2, "truncated": steps >= 2}
    takes = [take | {"terminated": np.isin(steps, on)} for on in ([4, 6, 7], [])]
    demos = load_demos(files.hdf5_groups(tmp_path, "traj_{}", takes))
    assert demos.next_observations.ravel().tolist() == [*range(1, 6), *range(1, 9)]
    assert demos.episode_terminated.tolist() == [True, False]


def test_an_episode_with_a_row_too_few_shifts_no_others(tmp_path):
    takes = [{"obs": np.arange(rows * 1.0), "actions": np.ones(4)} for rows in (5, 4, 6)]
    with pytest.raises(InputError, match="Episode 1 has 4 rows of 'observations' for 4 actions"):
        load_demos(files.hdf5_groups(tmp_path, "traj_{}", takes))


@pytest.mark.parametrize("codec", ["pickle", "base64"])
def test_zarr_runs_only_known_codecs(codec, tmp_path):
    folder = files.zarr_buffer(2, tmp_path, EPISODES)
    described = folder / "data/state/.zarray"
    plain = json.loads(described.read_text())
    write_json(folder / "data/camera/.zarray", plain | {"compressor": {"id": "imagecodecs_jpegxl"}})
    assert "Not used: 'camera'." in load_demos(folder).notes
    write_json(described, plain | {"compressor": {"id": codec}})
    (folder / "data/state/0.0").write_bytes(pickle.dumps(np.zeros((16, 3), np.float32)))
    with pytest.raises(InputError, match=f"'{codec}'"):
        load_demos(folder)


def test_zarr_with_shards_and_with_lost_chunks(tmp_path):
    root = zarr.open_group(tmp_path, mode="w")
    root.create_array("obs", data=np.arange(1.0, 41), chunks=(5,), shards=(10,))
    root["actions"], root["episode_ends"] = np.ones(40), np.array([15, 40])
    assert load_demos(tmp_path).lengths.tolist() == [15, 25]
    assert not said(load_demos(tmp_path), "chunks")
    (tmp_path / "obs/c/2").unlink()
    assert said(load_demos(tmp_path), "1 chunks of 'obs' are not in the folder")
    root["obs"].resize((10**8,))
    with pytest.raises(InputError, match="far more than the folder holds"):
        load_demos(tmp_path)


def closed(episode):
    """Steps without successors, and then the last observation alone."""
    steps = [{k: v for k, v in step.items() if k != "next_obs"} for step in step_records([episode])]
    return [*steps, {"obs": episode["observations"][-1]}]


def as_parts(step):
    parts = {key: {"arm": step[key][:2], "hand": step[key][2]} for key in ("obs", "next_obs")}
    return step | parts | {"info": {"remark": "fine"}}


JSON_LAYOUTS = {
    "a list of steps": lambda e: [step_records(e)],
    "steps under a key": lambda e: [{"obs_size": 3, "action_size": 2, "log": step_records(e)}],
    "observations in parts": lambda e: [*map(as_parts, step_records(e))],
    "lists of steps": lambda e: [[step_records([one]) for one in e]],
    "closing observations": lambda e: [*map(closed, e)],
    "episodes with steps": lambda e: [{"id": 0, "steps": step_records([one])} for one in e],
    "a line for each episode": lambda e: e,
    "numbered episodes": lambda e: [{f"take{5 * n}": one for n, one in reversed([*enumerate(e)])}],
    "a flag for each episode": lambda e: [
        one | {key: one[key][-1] for key in ("terminations", "truncations")} for one in e
    ],
    "columns": lambda e: [rows_of(e)],
    "batches": lambda e: [{k: v[at] for k, v in rows_of(e).items()} for at in np.s_[:5, 5:]],
    "pandas' columns": lambda e: [json.loads(files.frame_of(e).to_json())],
    "pandas' records": lambda e: [json.loads(files.frame_of(e).to_json(orient="records"))],
}


@pytest.mark.parametrize("layout", JSON_LAYOUTS)
@pytest.mark.parametrize("count", [1, None])
def test_json_as_people_write_it(layout, count, tmp_path):
    episodes = EPISODES[1:2] if count else EPISODES
    path = write_json(tmp_path / "d.json", *JSON_LAYOUTS[layout](episodes))
    assert_holds(load_demos(path, ENV), episodes)


@pytest.mark.parametrize(
    ("nested", "columns"),
    [
        ([[[[1, 2], [3, 4], [5, 6]], [0, 1, 0]], [[[7, 8], [9, 9]], [1, 1]]], {}),
        ([[[[1, 2], 0], [[3, 4], 1], [[5, 6], 0]], [[[7, 8], 1], [[9, 9], 1]]], {}),
        (
            [[[0, [1, 2]], [1, [3, 4]], [0, [5, 6]]], [[1, [7, 8]], [1, [9, 9]]]],
            {"observations": 1, "actions": 0},
        ),
        (
            [[[1, 2, 0], [3, 4, 1], [5, 6, 0]], [[7, 8, 1], [9, 9, 1]]],
            {"observations": [0, 1], "actions": 2},
        ),
    ],
)
def test_json_without_names(nested, columns, tmp_path):
    demos = load_demos(write_json(tmp_path / "d.json", nested), columns=columns)
    assert demos.next_observations.tolist() == [[3, 4], [5, 6], [9, 9]]
    assert demos.actions.ravel().tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ('{"obs": [3, 4], "action": 1', "not JSON at line 3"),
        ('{"obs": [3], "action": 1}', r"'obs' has \[3\] in row 1"),
        ('{"obs": [3, 4], "action": "left"}', "'action' has 'left' in row 1"),
        ('{"obs": [3, null], "action": 1}', r"'obs' has \[3, None\] in row 1"),
        ('{"action": 1}', "'observations' has nan .* in row 1"),
        ('{"obs": [3, 4], "action": 1, "action": 0}', "the key 'action' twice"),
        ("7", "Entry 1 is not of the same kind"),
    ],
)
def test_unclear_json_names_the_cause(second, message, tmp_path):
    step = '{"obs": [1, 2], "action": 0}'
    (tmp_path / "d.jsonl").write_text(f"{step}\n{second}\n{step}\n")
    with pytest.raises(InputError, match=message):
        load_demos(tmp_path / "d.jsonl")


@pytest.mark.parametrize("layout", JSON_LAYOUTS)
def test_json_with_any_value_replaced_is_read_or_refused(layout, tmp_path):
    rng, text = random.Random(0), write_json(tmp_path / "d.json", JSON_LAYOUTS[layout](EPISODES))
    whole = text.read_text()
    for _ in range(20):
        holder = values = json.loads(whole)
        while True:
            key = rng.choice([*holder] if isinstance(holder, dict) else range(len(holder)))
            if not isinstance(holder[key], list | dict) or rng.random() < 0.3:
                break
            holder = holder[key]
        holder[key] = rng.choice([None, "x", [], {}, [[1]], 1e999, 10**400, True])
        with suppress(InputError):
            demos = load_demos(write_json(tmp_path / "d.json", *values))
            assert np.isfinite(demos.observations).all() and np.isfinite(demos.actions).all()


def test_one_array_of_episodes_that_were_logged_late_and_ran_past_the_goal(tmp_path):
    episodes = record("MountainCar-v0", lambda observation, _: 2 * int(observation[1] >= 0), 3)
    rows = [np.column_stack([one["next_obs"], one["actions"]]) for one in episodes]
    np.save(tmp_path / "expert.npy", [np.pad(one, ((0, 130 - len(one)), (0, 0))) for one in rows])
    with pytest.raises(InputError, match=r"shape \(3, 130, 3\)\. Number its columns"):
        load_demos(tmp_path / "expert.npy")
    columns = {"observations": [0, 1], "actions": 2}
    demos = load_demos(tmp_path / "expert.npy", "MountainCar-v0", columns=columns)
    assert_steps(demos, episodes, (1, None))


def test_an_array_with_named_fields(tmp_path):
    np.save(tmp_path / "d.npy", files.frame_of(EPISODES).to_records(index=False))
    assert_holds(load_demos(tmp_path / "d.npy", ENV), EPISODES)


def test_files_of_one_array_each(tmp_path):
    rows = joined(record("CartPole-v1", episodes=1))
    for name, array in (rows | {"returns": [9.0]}).items():
        np.save(tmp_path / f"expert_{name}.npy", array)
    with pytest.raises(InputError, match=r"actions are missing\. Give expert_actions\.npy as well"):
        load_demos(tmp_path / "expert_obs.npy")
    assert "Not used: 'expert_returns'." in load_demos(tmp_path).notes
    (tmp_path / "expert_actions.npy").rename(tmp_path / "keys.npy")
    demos = load_demos(tmp_path, columns={"actions": "keys"})
    assert demos.actions.tolist() == rows["actions"][:-1].tolist()


def test_sidecars_are_passed_over_but_a_broken_episode_is_not(tmp_path):
    for number, one in enumerate(EPISODES):
        files.frame_of([one]).to_csv(tmp_path / f"{number}_states_actions.csv")
    write_json(tmp_path / "meta.json", {"obs_low": [0, 0, 0], "action_low": [-2, -2]})
    write_json(tmp_path / "camera.json", {"fps": 30})
    (tmp_path / "README.txt").write_text("1. Plug in\n2. Play\n")
    (tmp_path / "scores.csv").write_text("episode,rating\n0,5\n")
    demos = load_demos(tmp_path, ENV)
    assert_holds(demos, EPISODES)
    assert demos.notes[-1].endswith("'README.txt', 'meta.json', 'camera.json', 'scores.csv'.")
    (tmp_path / "9.csv").write_text("obs,acton\n1,2\n")
    with pytest.raises(InputError, match=r"9\.csv: Found no actions"):
        load_demos(tmp_path, ENV)


def test_archives_have_limits_and_stay_in_their_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as file:
        file.writestr("../outside.csv", "obs,action\n1,2\n3,x\n")
    with pytest.raises(InputError, match=r"d\.zip: outside\.csv: 'action' has 'x'"):
        load_demos(tmp_path / "d.zip")
    assert [path.name for path in tmp_path.iterdir()] == ["d.zip"]
    for limit in ("_MAX_BYTES", "_MAX_FILES"):
        with monkeypatch.context() as patch, pytest.raises(InputError, match="The limits are"):
            patch.setattr(archive, limit, 0)
            load_demos(tmp_path / "d.zip")
