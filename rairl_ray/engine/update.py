"""What a method gives the engine, and what its steps see of one update."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from rairl_ray.engine.adam import Optimized
from rairl_ray.hyperparameters import Hyperparameters
from rairl_ray.transitions import Transitions

# Named tensors [member, ...]. Adam trains those named NAME.weights.
State = dict[str, Tensor]
Result = TypeVar("Result")


class Draw(NamedTuple):
    """All that is new in an update.

    Rows are [step, member, row, width]: the batch, then what followed in each row's episode, for as
    long as it `continues`.
    """

    demo_rows: Tensor
    replay_rows: Tensor
    continues: Tensor
    noise: Tensor
    uniform: Tensor
    number: Tensor


class Update:
    """Steps change `state` in place, and may replace `window` for the steps after them.

    `batch` has the demonstrated rows, then the replayed ones. `window` has `batch`, then each
    later step of it in turn. `count` numbers the updates from 1.
    """

    def __init__(
        self, recipe: "Recipe", widths: tuple[int, ...], state: State, inputs: State, draw: Draw
    ) -> None:
        self.state, self.hp = state, Hyperparameters(**inputs)
        self.count, self.uniform, self.continues = draw.number, draw.uniform, draw.continues
        self.noise = dict(zip(recipe.noises, draw.noise.unbind(1), strict=True))
        rows = torch.cat([draw.demo_rows, draw.replay_rows], 2).transpose(0, 1)
        self.window = Transitions.from_rows(rows.flatten(1, 2), widths)
        self.batch = self.window.part(slice(rows.shape[2]))
        self.metrics: dict[str, Tensor] = {}
        self._demo_rows = recipe.demo_rows
        self._leaves: State = {}
        self._outputs: dict[str, Any] = {}

    @property
    def demonstrated(self) -> Tensor:
        """1 for the window's demonstrated rows and 0 for the others, as [row, 1]."""
        rows = torch.arange(self.window.rewards.shape[1], device=self.count.device)
        return (rows % self.batch.rewards.shape[1] < self._demo_rows).float().unsqueeze(-1)

    def trainable(self, network: str) -> Tensor:
        """Its weights, ready to be differentiated."""
        if network not in self._leaves:
            self._leaves[network] = self._optimized(network).leaf()
        return self._leaves[network]

    def shared(self, network: str, forward: Callable[[Tensor], Result]) -> Result:
        """`forward` of the trainable weights, worked out once until they change."""
        if network not in self._outputs:
            self._outputs[network] = forward(self.trainable(network))
        result: Result = self._outputs[network]
        return result

    def descend(self, network: str, loss: Tensor, lr: Tensor) -> None:
        """One Adam step on each member's `loss`."""
        decay = (2 - 2 * self.count / self.hp.decay_updates).clamp(0.01, 1)
        leaf = self._leaves.pop(network)
        self._optimized(network).descend(loss, leaf, decay * lr, self.count, self.hp.grad_clip)
        self._outputs.pop(network, None)

    def _optimized(self, network: str) -> Optimized:
        return Optimized._make(self.state[f"{network}.{part}"] for part in Optimized._fields)


Step = Callable[[Update], None]
# Gives rows their learned rewards, and what each later step earns if a row terminates.
Judge = Callable[[State, Hyperparameters, Transitions], tuple[Tensor, Tensor]]


class Part:
    """Owns some of a method's state."""

    # The standard normal noises [member, row, action] that its steps take from `Update.noise`.
    noises: tuple[str, ...] = ()

    def initial_state(self, state: State) -> State:
        """Its own entries, given those of the parts before it."""
        return {}

    def inputs(self) -> State:
        """What its steps take from `Update.hp`, beside the members' numeric settings."""
        return {}

    def start_from_clone(self, state: State) -> None:
        """For a warm start from `state["clone"]`, in place."""

    def after_updates(self, state: State, made: int, total: int) -> None:
        """Work that is too slow to do at every update, in place."""


@dataclass(frozen=True)
class Recipe:
    """A method for one pack. An update runs each list in `steps`, in order, on one batch."""

    parts: Sequence[Part]
    steps: Mapping[str, Sequence[Step]]
    demo_rows: int = 0
    replay_rows: int = 0
    n_step: int = 1
    noise_size: int = 0
    # With one, a run whose actor earns less than its clone hands over the clone.
    judge: Judge | None = None

    @property
    def noises(self) -> list[str]:
        return sorted({name for part in self.parts for name in part.noises})
