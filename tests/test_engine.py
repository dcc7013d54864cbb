"""Adam, the replay, compiling and its cache."""

import inspect
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import Counter, Run

from rairl_ray.engine.adam import Optimized
from rairl_ray.engine.cache import cached_library
from rairl_ray.engine.compiling import compile_update, explain_failure
from rairl_ray.engine.fingerprint import fingerprint
from rairl_ray.engine.replay import Replay
from rairl_ray.errors import InputError
from rairl_ray.transitions import Transitions

WIDTHS = (1, 1, 1, 1, 1)


def test_adam_matches_torch():
    start = torch.linspace(-1, 1, 6)[None]
    ours, theirs = Optimized.starting_at(start), start.clone().requires_grad_()
    optimizer = torch.optim.Adam([theirs], lr=0.01)
    for step in range(1, 20):
        leaf = ours.leaf()
        ours.descend(leaf.sin().sum(), leaf, *map(torch.tensor, (0.01, float(step), 1.5)))
        optimizer.zero_grad()
        theirs.sin().sum().backward()
        torch.nn.utils.clip_grad_norm_([theirs], 1.5)
        optimizer.step()
    torch.testing.assert_close(ours.weights, theirs.detach())


@pytest.mark.parametrize("seed", range(20))
def test_replay_keeps_the_newest_rows_and_leads_through_each_episode(seed):
    rng = np.random.default_rng(seed)
    members, envs, capacity, total = (int(n) for n in rng.integers(1, [4, 5, 40, 20]))
    # A row's observation is its number, and its successor is the number of the row `envs` later.
    numbers = torch.arange(total * envs).float().expand(members, -1).unsqueeze(-1)
    rows = Transitions(numbers, numbers + envs, *[0 * numbers] * 3)
    starts = torch.from_numpy(rng.random((members, total * envs)) < 0.3)
    replay, first = Replay(members, WIDTHS, capacity, torch.device("cpu")), 0
    while first < total * envs:
        block = slice(first, first := first + envs * int(rng.integers(1, 8)))
        replay.add(rows.part(block), starts[:, block], envs)

    slots = torch.arange(len(replay)).expand(1, members, -1)
    here, after = replay.gather(replay.windows(slots, 2))[0, ..., 0].long().tolist()
    for member in range(members):
        assert sorted(here[member]) == list(range(total * envs))[-capacity:]
        going = {n: n + envs < total * envs and not starts[member, n + envs] for n in here[member]}
        assert after[member] == [n + envs * going[n] for n in here[member]]


def test_replay_does_not_lead_across_a_gap():
    rows = torch.tensor([[[0.0, 1, 0, 0, 0], [1, 2, 0, 0, 0], [7, 8, 0, 0, 0]]])
    replay = Replay(1, WIDTHS, 9, torch.device("cpu"))
    replay.add(Transitions.from_rows(rows, WIDTHS), torch.zeros(1, 3, dtype=torch.bool), 1)
    assert replay.windows(torch.arange(3)[None, None], 2)[0, 1, 0].tolist() == [1, 1, 2]


@pytest.mark.parametrize(("runners", "envs"), [(0, 1), (0, 5), (8, 4), (2, 32)])
def test_targets_span_n_steps_with_any_number_of_workers(runners, envs):
    layout = {"num_env_runners": runners, "num_envs_per_env_runner": envs}
    run = Run(
        Counter, algo="RAC", n_step=3, num_steps_sampled_before_learning_starts=10**6, **layout
    )
    pack = run.train(3 * 50 * 64).pack
    draws = list(pack._draws(20))
    rows, going = (
        torch.cat([getattr(d, n) for d in draws], 2) for n in ("replay_rows", "continues")
    )
    # From the count c, an episode has 3 − c steps left.
    assert (1 + going.sum(0) == 3 - rows[0, ..., :1]).all()
    assert (rows[1:, ..., :1] == rows[:-1, ..., 1:2])[going].all()


def test_updates_are_still_counted_beyond_float32s_whole_numbers():
    pack = Run("Pendulum-v1", [{"actor_delay": 2**24 + 10}]).train(50).pack
    pack.updates, before = 2**24 - 5, pack.state["actor.weights"].clone()
    pack.learn(10)
    assert torch.equal(pack.state["actor.weights"], before)
    pack.learn(10)
    assert not torch.equal(pack.state["actor.weights"], before)


def test_only_the_named_steps_run():
    pack = Run("Pendulum-v1", actor_delay=0).train(50).pack
    for step, networks in (("discriminator", {"reward"}), ("actor_critic", {"actor", "critics"})):
        before = pack.arrays(0)
        pack.learn(1, [step])
        changed = {k for k, array in pack.arrays(0).items() if not np.array_equal(array, before[k])}
        assert {key.split(".")[0] for key in changed if key.endswith(".weights")} == networks
    with pytest.raises(InputError, match="Did you mean 'discriminator'"):
        pack.learn(1, ["discriminate"])


@pytest.mark.parametrize(
    ("algo", "env"), [("RAIRL", "Pendulum-v1"), ("SQIL", "Pendulum-v1"), ("IQLearn", "Acrobot-v1")]
)
def test_the_compiled_update_matches_the_eager_one(algo, env, monkeypatch):
    monkeypatch.setattr("rairl_ray.engine.learner.product_dtype", lambda _: torch.float32)
    config = {"algo": algo, "updates_per_step": 0.2, "actor_delay": 0}
    eager, fast = (
        Run(env, [{}, {"seed": 1}], fast_path=fast, **config).train(150).pack
        for fast in (False, True)
    )
    assert fast.notice is None and fast._compiled
    for name, array in eager.arrays(0).items():
        np.testing.assert_allclose(fast.arrays(0)[name], array, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("total_steps", [None, 300, 10**6])
def test_auto_compiles_at_the_same_update_whatever_the_stop(total_steps, monkeypatch):
    run, compiled_at = Run("CartPole-v1", algo="RAC", fast_path="auto", total_steps=total_steps), []

    def compile_update(graph, *example):
        compiled_at.append(run.pack.updates)
        return graph

    monkeypatch.setattr("rairl_ray.engine.learner.compile_update", compile_update)
    run.train(300)
    assert compiled_at == [200]


def test_without_a_compiler_the_update_runs_eagerly_in_float32(tmp_path):
    script = """
from helpers import Run, assert_same_arrays
wanted, eager = (Run("Pendulum-v1", fast_path=fast).train(100).pack for fast in (True, False))
assert_same_arrays(wanted.arrays(0), eager.arrays(0))
assert "needs g++" in wanted.notice, wanted.notice
"""
    without = {"CXX": "no-such-compiler", "XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=os.environ | without, check=True)


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (RuntimeError("C++ compile error\nx.cpp:1: fatal error: Python.h: No such"), "headers"),
        (RuntimeError("C++ compile error\nas: fatal error: No space left"), "No space left"),
        (NotImplementedError("aten.nonzero"), "aten.nonzero"),
    ],
)
def test_a_failed_compilation_names_its_own_cause(error, words):
    assert words in explain_failure(error) and "g++" not in explain_failure(error)


def test_what_is_patched_in_the_compiler_is_as_it_was():
    from torch._inductor.cpu_vec_isa import VecISA
    from torch._inductor.loop_body import LoopBody, MemoryUsageType

    assert list(inspect.signature(VecISA.check_build).parameters) == ["self", "code"]
    # Once this no longer raises, the patch can go.
    with pytest.raises(KeyError):
        LoopBody.get_read_expr(SimpleNamespace(memory_usage={MemoryUsageType.LOAD: []}), "buffer")


def test_a_computation_keeps_its_fingerprint_until_its_code_would_change():
    def named(function, *example):
        return fingerprint(function, example, options={})

    a, b = torch.zeros(3), torch.ones(3)
    first = named(lambda x, y: x.add_(y * 2), a, b)
    assert not a.any()
    assert named(lambda u, v: u.add_(v * 2), b + 5, b) == first
    others = [
        named(lambda x, y: y.add_(x * 2), a, b),
        named(lambda x, y: x.add_(y * 3), a, b),
        named(lambda x, y: x.sub_(y * 2), a, b),
        named(lambda x, y: [x.add_(y * 2), y][1], a, b),
        named(lambda x, y: x.add_(y * 2), a[:2], b[:2]),
        named(lambda x, y: x.add_(y * 2), a.double(), b),
    ]
    assert len({first, *others}) == 7


def test_compiled_code_is_reused_only_for_the_same_computation(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def scaled(factor):
        def update(total, fresh):
            return total.add_(fresh[0] * factor).sum()

        total = torch.zeros(3)
        compiled = compile_update(update, total, (torch.ones(3),))
        return [compiled(total, (torch.ones(3),)).item() for _ in range(2)]

    assert scaled(torch.tensor([1.0, 2, 3])) == [6, 12]
    assert scaled(torch.tensor([1.0, 2, 4])) == [7, 14]
    monkeypatch.setattr("rairl_ray.engine.compiling._build", None)
    assert scaled(torch.tensor([1.0, 2, 3])) == [6, 12]


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Gives the cached library's bytes, and how often it has been built."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    builds = []

    def build():
        builds.append(tmp_path / "built.so")
        builds[-1].write_bytes(b"native code")
        return str(builds[-1])

    return lambda name="graph": (cached_library(name, build).read_bytes(), len(builds))


@pytest.mark.parametrize("damaged", [b"", b"native", b"native cod3"])
def test_a_damaged_library_is_rebuilt_once(library, tmp_path, damaged):
    assert library() == library() == (b"native code", 1)
    (cached,) = tmp_path.glob("cache/*/*.so")
    cached.write_bytes(damaged)
    assert library() == library() == (b"native code", 2)


def test_a_cache_that_cannot_be_written_is_still_read(library, monkeypatch):
    def refuse(*args, **kwargs):
        raise PermissionError

    library()
    # File modes do not stop root.
    for name in ("FileLock", "atomically"):
        monkeypatch.setattr(f"rairl_ray.engine.cache.{name}", refuse)
    assert library() == (b"native code", 1)
    assert library("another") == (b"native code", 2)
