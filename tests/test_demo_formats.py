import io
import os
import pickle
import time
import zipfile
from pathlib import Path

import demo_files as files
import gymnasium as gym
import h5py
import numpy as np
import pytest
from demo_files import ENV, assert_holds, frame_of, random_episodes, rows_of
from helpers import Maze

from rairl_ray import load_demos
from rairl_ray.demos.readers.pickled import decode_pickle
from rairl_ray.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("name", files.WRITERS)
@pytest.mark.parametrize("seed", range(4))
def test_every_format_round_trips(name, seed, tmp_path):
    episodes = random_episodes(seed)
    if name == "stable_baselines_npz":
        # Without flags, a short last episode could also be the end of the file.
        episodes.append(episodes[1] | {"observations": episodes[1]["observations"] + 1})
    demos = load_demos(files.WRITERS[name](tmp_path, episodes), ENV)
    assert_holds(demos, episodes, name in files.WITH_FINAL_OBSERVATIONS)


@pytest.mark.parametrize("name", sorted(set(files.WRITERS) - {"arrays", "data_frame"}))
def test_damaged_files_are_refused_by_name(name, tmp_path):
    """A changed byte can leave a valid file, but nothing may crash or hang."""
    source, rng = files.WRITERS[name](tmp_path, random_episodes(0)), np.random.default_rng(0)
    stored = [p for p in sorted(tmp_path.rglob("*")) if p.suffix != ".json" or "json" in name]
    path = max(stored, key=_size)
    whole = path.read_bytes()
    for cut in (0, 9, len(whole) // 2 + 1):
        path.write_bytes(whole[:cut])
        with pytest.raises(InputError, match=tmp_path.name):
            load_demos(source, ENV)
    for _ in range(25):
        changed = np.frombuffer(whole, np.uint8).copy()
        changed[rng.integers(len(whole), size=3)] = rng.integers(256, size=3)
        path.write_bytes(changed.tobytes())
        try:
            assert np.isfinite(load_demos(source, ENV).observations).all()
        except InputError as error:
            assert tmp_path.name in str(error)


def _size(path):
    return path.stat().st_size if path.is_file() else 0


SAVED_AS = {
    "semicolons and decimal commas": lambda f: f.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": lambda f: f.to_csv(index=False, decimal=","),
    "tabs": lambda f: f.to_csv(index=False, sep="\t"),
    "aligned with spaces": lambda f: f.to_string(index=False),
    "a row of units": lambda f: f.to_csv(index=False).replace("\n", f"\n{'m,' * 11}m\n", 1),
    "row names": lambda f: f.to_csv(index_label=False),
    "closing separators": lambda f: f.assign(x=None).to_csv(index=False).replace(",x", ""),
    "pandas' index": lambda f: f.to_csv(),
    "windows": lambda f: "\ufeff" + f.to_csv(index=False, lineterminator="\r\n"),
    "title": lambda f: "Run 7, exported 2024\n\n" + f.to_csv(index=False),
    "spreadsheet padding": lambda f: f"Log{',' * 11}\n{f.to_csv(index=False)}{',' * 11}\n",
    "numpy's header": lambda f: "# " + f.to_csv(index=False),
    "spaces after commas": lambda f: f.to_csv(index=False).replace(",", ", "),
    "exponents": lambda f: f.to_csv(index=False, float_format="%.6e"),
    "capitals": lambda f: f.to_csv(index=False).upper(),
    "columns reversed": lambda f: f.iloc[:, ::-1].to_csv(index=False),
    "sorted by step": lambda f: f.sort_values("step", kind="stable").to_csv(index=False),
    "a column of remarks": lambda f: f.assign(remark="try #2, ok").to_csv(index=False),
    "a remark first": lambda f: f.assign(a_note="try #2").sort_index(axis=1).to_csv(index=False),
}


@pytest.mark.parametrize("style", SAVED_AS)
@pytest.mark.parametrize("seed", range(3))
def test_csv_as_people_save_it(style, seed, tmp_path):
    episodes = random_episodes(seed)
    (tmp_path / "d.csv").write_text(SAVED_AS[style](frame_of(episodes)), "utf-8", newline="")
    assert_holds(load_demos(tmp_path / "d.csv", ENV), episodes)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_cells_that_hold_whole_arrays(suffix, tmp_path):
    episodes = random_episodes(0)
    frame = files.pd.DataFrame({key: list(array) for key, array in rows_of(episodes).items()})
    getattr(frame, f"to_{suffix}")(tmp_path / f"d.{suffix}")
    assert_holds(load_demos(tmp_path / f"d.{suffix}", ENV), episodes)


def test_a_closing_row_without_an_action_is_the_final_observation(tmp_path):
    (tmp_path / "d.csv").write_text("episode,obs,action\na,0,1\na,1,1\na,2,\nb,5,0\nb,6,\n")
    demos = load_demos(tmp_path / "d.csv")
    assert (demos.observations.ravel().tolist(), demos.next_observations.ravel().tolist()) == (
        [0, 1, 5],
        [1, 2, 6],
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("obs,action\n1,2\n3,oops\n4,5\n", "'action' has 'oops' in row 1"),
        ("obs;action\n1,5;2,5\n1.234;2,5\n", "'obs' has '1.234' in row 1"),
        ("obs,action\n1,2\n,3\n4,5\n", "'observations' has nan .* in row 1"),
        ("1,2\n3,4\n", "no header"),
        ("x,y\n1,2\n3,4\n", "no observations among 'x', 'y'"),
        ("obs_0,obs_0,action\n1,2,3\n4,5,6\n", "appears twice"),
    ],
)
def test_unclear_tables_name_the_cause(text, message, tmp_path):
    (tmp_path / "d.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_demos(tmp_path / "d.csv")


def test_columns_can_be_mapped(tmp_path):
    (tmp_path / "d.csv").write_text("x,speed,u_1,u_2\n1,2,3,4\n5,6,7,8\n")
    demos = load_demos(
        tmp_path / "d.csv", columns={"observations": ["speed", "x"], "actions": "u_*"}
    )
    assert (demos.observations.tolist(), demos.actions.tolist()) == ([[2, 1]], [[3, 4]])


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_dict_observations_from_minari(data_format, tmp_path):
    gym.register(f"Maze{data_format}-v0", "helpers:Maze")
    views = np.float32(np.arange(12).reshape(3, 2, 2) / 16)
    episode = {
        "observations": {"view": views, "room": np.array([1, 2, 3])},
        "actions": np.array([6, 5]),
        "rewards": [1.0, 0.0],
        "terminations": [False, False],
        "truncations": [False, True],
    }
    demos = load_demos(
        files.minari(data_format, tmp_path, [episode], f"Maze{data_format}-v0"), Maze
    )
    assert demos.next_observations[1].tolist() == [0, 0, 1, *views[2].ravel()]
    assert demos.actions.tolist() == [6, 5]


@pytest.mark.parametrize("as_episodes", [True, False])
def test_what_rllib_really_records(as_episodes, tmp_path, local_ray):
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.offline.offline_env_runner import OfflineSingleAgentEnvRunner

    config = PPOConfig().environment("Pendulum-v1").env_runners(batch_mode="complete_episodes")
    config.env_runners(num_env_runners=0)
    config.offline_data(output=f"local://{tmp_path}", output_write_episodes=as_episodes)
    runner = OfflineSingleAgentEnvRunner(config=config, worker_index=0)
    played = runner.sample(num_episodes=2)
    demos = load_demos(tmp_path, "Pendulum-v1")
    assert (demos.episodes, demos.transitions, demos.terminations) == (2, 400, 0)
    assert demos.mean_return == pytest.approx(np.mean([one.get_return() for one in played]))
    # Pendulum's own equation shows that the actions are in its units.
    _, sine, speed = demos.observations.T
    expected = (speed + (15 * sine + 3 * demos.actions[:, 0]) * 0.05).clip(-8, 8)
    np.testing.assert_allclose(demos.next_observations[:, 2], expected, atol=1e-4)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_code_in_a_file_never_runs(tmp_path):
    episodes, trap = random_episodes(0), np.array([Trap(tmp_path / "sprung")])
    np.savez(tmp_path / "spare.npz", **rows_of(episodes), infos=trap)
    np.savez(tmp_path / "needed.npz", **rows_of(episodes) | {"actions": trap})
    (tmp_path / "d.pkl").write_bytes(pickle.dumps(trap))
    assert_holds(load_demos(tmp_path / "spare.npz", ENV), episodes)
    with pytest.raises(
        InputError, match=r"'actions' is a pickle that holds a call to posix\.mkdir"
    ):
        load_demos(tmp_path / "needed.npz", ENV)
    with pytest.raises(InputError, match="never loaded"):
        load_demos(tmp_path / "d.pkl", ENV)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize(
    "array",
    [np.arange(6.0).reshape(2, 3).T, np.array([True]), np.int16(3), np.arange(3, dtype=">f4")],
)
def test_plain_arrays_come_out_of_pickles(protocol, array):
    np.testing.assert_array_equal(decode_pickle(pickle.dumps(array, protocol), "x"), array)


def test_a_pickle_of_references_cannot_blow_up():
    tree = [0]
    for _ in range(60):
        tree = [tree, tree]
    with pytest.raises(InputError, match="more references than data"):
        decode_pickle(pickle.dumps(tree), "x")


def test_too_much_is_refused_before_it_is_allocated(tmp_path):
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (10**11, 3)}
    np.lib.format.write_array_header_1_0(header, fields)
    with (
        zipfile.ZipFile(tmp_path / "d.npz", "w") as archive,
        h5py.File(tmp_path / "d.h5", "w") as file,
    ):
        for name in ("obs", "actions"):
            archive.writestr(f"{name}.npy", header.getvalue())
            file.create_dataset(name, fields["shape"], "f4", chunks=(10, 3))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=r"declares 1,118 GiB .* limit is 16 GiB"):
            load_demos(path)


def test_an_hdf5_shape_without_its_data_is_refused(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        for name in ("obs", "actions"):
            file.create_dataset(name, (10**9,), "f4", chunks=(10,))
    with pytest.raises(InputError, match="far more than the file holds"):
        load_demos(tmp_path / "d.h5")


def test_hdf5_cannot_read_other_files(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.create_dataset("obs", (4, 1), "u1", external=[(str(Path(__file__)), 0, 4)])
        file["actions"] = np.zeros(4)
    with pytest.raises(InputError, match="points into another file"):
        load_demos(tmp_path / "d.h5")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_text_that_is_not_utf_8_is_called_so(encoding, tmp_path):
    (tmp_path / "obs.csv").write_text("obs,action,°C\n1,2,3\n4,5,6\n", encoding)
    for source in (tmp_path / "obs.csv", dict.fromkeys(("obs", "actions"), tmp_path / "obs.csv")):
        with pytest.raises(InputError, match="is not UTF-8"):
            load_demos(source)


def test_a_lack_of_memory_is_not_called_damage(tmp_path, monkeypatch):
    def allocate(*_, **__):
        raise MemoryError

    path = files.transitions_npz(tmp_path, random_episodes(0))
    monkeypatch.setattr(np.lib.format, "read_array", allocate)
    with pytest.raises(InputError, match="does not fit in the free memory"):
        load_demos(path)


@pytest.mark.parametrize(
    "start",
    [
        '"a\nnote",obs,action\nx,1,2\n',
        'note,obs,action\n"one\n""5"",6,7\n",1,2\n',
        'note,obs,action\n5" nail,1,2\n',
    ],
)
def test_quoted_line_breaks_in_the_first_rows(start, tmp_path):
    (tmp_path / "d.csv").write_text(start + "x,3,4\nx,5,6\n")
    assert load_demos(tmp_path / "d.csv").actions.tolist() == [2, 4]


def test_time_grows_with_a_tables_width_and_no_faster(tmp_path):
    def seconds(width):
        header = ",".join(f"obs_{number}" for number in range(width))
        (tmp_path / "d.csv").write_text(f"action,{header}\n" + f"1{',0.5' * width}\n" * 20)
        started = time.process_time()
        load_demos(tmp_path / "d.csv")
        return time.process_time() - started

    assert seconds(4000) < 16 * seconds(500)
