"""The learner of a pack: runs that differ only in numbers, and train as one set of tensors."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rairl_ray.engine.adam import Optimized
from rairl_ray.engine.compiling import compile_update, explain_failure
from rairl_ray.engine.processor import keep_freed_memory, product_dtype, without_denormals
from rairl_ray.engine.replay import Replay
from rairl_ray.engine.update import Draw, Recipe, State, Update
from rairl_ray.errors import InputError, did_you_mean
from rairl_ray.hyperparameters import by_member, stack_numbers
from rairl_ray.settings import EngineOptions, LoopOptions, RunOptions, Settings
from rairl_ray.streams import Stream, generator

# Random numbers are drawn for this many updates at a time.
_BLOCK = 50
# Rows are fetched for as many updates as make about this many numbers.
_GATHERED = 2**18
# `fast_path: auto` spares a trial run the compiler. The count must not depend on the stop, since
# compiling changes the rounding, and a run whose stop is raised must equal an unbroken one.
_EAGER_UPDATES = 200

_Graph = Callable[[State, State, Draw], Tensor]


class Learner:
    def __init__(
        self,
        make_recipe: Callable[[torch.dtype], Recipe],
        members: Sequence[Settings],
        demos: Replay,
    ) -> None:
        """`make_recipe` takes the type for matrix products."""
        keep_freed_memory()
        self._make_recipe, self._demos, self.device = make_recipe, demos, demos.device
        self._seeds = [member[RunOptions].seed for member in members]
        self.recipe = make_recipe(torch.float32)
        self.state = self._initial_state()
        self.updates = 0
        self.notice: str | None = None
        self.failures: dict[int, str] = {}
        self._compiled: dict[tuple[str, ...], _Graph] = {}
        self._metric_names: dict[tuple[str, ...], list[str]] = {}

        # A recipe without steps needs neither of these groups.
        options = members[0][EngineOptions] if self.recipe.steps else EngineOptions()
        loop = members[0][LoopOptions] if self.recipe.steps else LoopOptions()
        self._fast_path = options.fast_path
        self.replay = Replay(len(members), demos.widths, options.replay_capacity, self.device)
        inputs = stack_numbers([member.numbers() for member in members])
        inputs["decay_updates"] = by_member([loop.updates_due(options.lr_decay_steps) or torch.inf])
        for part in self.recipe.parts:
            inputs |= part.inputs()
        self.inputs = {name: tensor.to(self.device) for name, tensor in inputs.items()}

    @without_denormals()
    def learn(self, updates: int, steps: Sequence[str] | None = None) -> dict[str, np.ndarray]:
        """Make `updates` updates of the named `steps`, or of all. Gives each metric's means."""
        names = tuple(steps or self.recipe.steps)
        for name in set(names) - set(self.recipe.steps):
            raise InputError(f"There is no step '{name}'.{did_you_mean(name, self.recipe.steps)}")
        eager, results = self._graph(self.recipe, names), []
        for draw in self._draws(updates):
            graph = self._fast_graph(names, draw) or eager
            results.append(graph(self.state, self.inputs, draw))
            self.updates += 1
        if not results:
            return {}
        for part in self.recipe.parts:
            part.after_updates(self.state, updates, self.updates)
        metrics = torch.stack(results).cpu().numpy()
        self._note_failures(self._metric_names[names], metrics)
        return dict(zip(self._metric_names[names], metrics.mean(0).T, strict=True))

    def arrays(self, member: int) -> dict[str, np.ndarray]:
        """All of one member's tensors. The replay's are not copies."""
        tensors = {name: tensor[member].clone() for name, tensor in self.state.items()}
        return {name: t.cpu().numpy() for name, t in (tensors | self.replay.state(member)).items()}

    def counters(self) -> dict[str, Any]:
        return {
            "members": len(self._seeds),
            "updates": self.updates,
            "replay_added": self.replay.added,
            "failures": {str(member): cause for member, cause in self.failures.items()},
        }

    def restore(self, arrays: Sequence[dict[str, np.ndarray]], counters: dict[str, Any]) -> None:
        saved = {name: torch.from_numpy(np.stack([a[name] for a in arrays])) for name in arrays[0]}
        for name, tensor in self.state.items():
            if name not in saved or tensor.shape != saved[name].shape:
                raise InputError(f"The checkpoint's '{name}' does not fit this config's networks.")
        if saved["replay"].shape[1] != min(counters["replay_added"], self.replay.capacity):
            raise InputError("The checkpoint's replay does not fit this 'replay_capacity'.")
        for name, tensor in self.state.items():
            tensor.copy_(saved[name])
        self.replay.restore(saved, counters["replay_added"])
        self.updates = counters["updates"]
        # A member that is restored on its own leaves its old pack's failures behind.
        failures = counters["failures"] if counters["members"] == len(self._seeds) else {}
        self.failures = {int(member): cause for member, cause in failures.items()}

    def _initial_state(self) -> State:
        state: State = {}
        for part in self.recipe.parts:
            state |= part.initial_state(state)
        for network in _trained(state):
            start = Optimized.starting_at(state[f"{network}.weights"])
            state |= {f"{network}.{name}": tensor for name, tensor in start._asdict().items()}
        return {name: tensor.to(self.device, copy=True) for name, tensor in state.items()}

    def _graph(self, recipe: Recipe, names: tuple[str, ...]) -> _Graph:
        """One update, which gives its metrics as [member, metric]."""

        def graph(state: State, inputs: State, draw: Draw) -> Tensor:
            update = Update(recipe, self.replay.widths, state, inputs, draw)
            for name in names:
                for step in recipe.steps[name]:
                    step(update)
            self._metric_names[names] = list(update.metrics)
            return torch.cat([value.detach()[:, 0] for value in update.metrics.values()], -1)

        return graph

    def _fast_graph(self, names: tuple[str, ...], draw: Draw) -> _Graph | None:
        if not self._fast_path or (self._fast_path == "auto" and self.updates < _EAGER_UPDATES):
            return None
        if names not in self._compiled:
            graph = self._graph(self._make_recipe(product_dtype(self.device)), names)
            try:
                self._compiled[names] = compile_update(graph, self.state, self.inputs, draw)
            except Exception as error:
                self.notice = f"Training is slower: {explain_failure(error)}"
                logging.getLogger(__name__).warning(self.notice)
                self._fast_path = False
        return self._compiled.get(names)

    def _draws(self, updates: int) -> Iterator[Draw]:
        rngs = [generator(seed, Stream.UPDATES, self.updates) for seed in self._seeds]
        for first in range(0, updates, _BLOCK):
            count = min(_BLOCK, updates - first)
            by_seed = [self._random_numbers(rng, count) for rng in rngs]
            demo, slots, noise, uniform = (
                torch.from_numpy(np.stack(part, 1)).to(self.device)
                for part in zip(*by_seed, strict=True)
            )
            demo = self._demos.windows(demo, self.recipe.n_step)
            slots = self.replay.windows(slots, self.recipe.n_step)
            both = torch.cat([demo, slots], -1).unsqueeze(-1)
            continues = both[:, 1:] != both[:, :-1]
            # Counted in whole numbers, since float32 cannot add 1 beyond 2²⁴.
            counts = torch.arange(count, device=self.device) + (self.updates + 1)
            rest = (continues, noise, uniform, counts.float().reshape(-1, 1, 1, 1))
            size = max(1, _GATHERED // (both[0].numel() * sum(self.replay.widths)))
            chunks = (part.split(size) for part in (demo, slots, *rest))
            for picked, replayed, *others in zip(*chunks, strict=True):
                rows = self._demos.gather(picked), self.replay.gather(replayed)
                yield from map(Draw, *rows, *others)

    def _random_numbers(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, ...]:
        demo_rows, replay_rows = self.recipe.demo_rows, self.recipe.replay_rows
        noise_shape = (len(self.recipe.noises), demo_rows + replay_rows, self.recipe.noise_size)
        return (
            rng.integers(len(self._demos), size=(count, demo_rows)),
            rng.integers(len(self.replay), size=(count, replay_rows)),
            rng.standard_normal((count, *noise_shape), np.float32),
            rng.random((count, demo_rows, 1), np.float32),
        )

    def _note_failures(self, names: list[str], metrics: np.ndarray) -> None:
        """From metrics [update, member, metric]. The first that is not finite caused the rest."""
        for update, member, metric in np.argwhere(~np.isfinite(metrics)):
            name, value = names[metric], metrics[update, member, metric]
            at = self.updates - len(metrics) + update + 1
            self.failures.setdefault(int(member), f"{name} became {value} at update {at}")
        # A gradient can overflow in the last update, before any loss shows it.
        for network in _trained(self.state):
            for member in (~self.state[f"{network}.weights"].sum(-1).isfinite()).nonzero():
                self.failures.setdefault(int(member), f"the {network} weights became NaN or inf")


def _trained(state: State) -> list[str]:
    return [name.removesuffix(".weights") for name in state if name.endswith(".weights")]
