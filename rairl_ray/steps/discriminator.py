"""The discriminator's step, and the rewards that the critics then learn from."""

import torch
from torch import Tensor

from rairl_ray.engine.update import Part, State, Update
from rairl_ray.hyperparameters import Hyperparameters
from rairl_ray.losses.critic import with_termination
from rairl_ray.losses.discriminator import (
    absorbing_floor,
    interpolate_sides,
    likeness,
    logistic_loss,
    squared_distances,
)
from rairl_ray.networks.distributions import Categorical
from rairl_ray.networks.reward_models import RewardSpec
from rairl_ray.settings import DiscriminatorOptions
from rairl_ray.steps.actor_critic import ActorCritic
from rairl_ray.steps.cloning import fit_actions
from rairl_ray.streams import Stream
from rairl_ray.transitions import Transitions, row_mean

_ABSORBING_AVERAGE_RATE = 0.01
_ENDINGS, _STATES, _LEAST_WIDTH = 32, 1024, 0.1


class Discriminator(Part):
    """D = σ(r − t(·; π)), for the `agent`'s policy π."""

    def __init__(self, agent: ActorCritic, reward_model: str) -> None:
        self._agent, self._setup = agent, (setup := agent.setup)
        self._options = setup.settings[DiscriminatorOptions]
        spec = RewardSpec.of(setup.settings.flat() | {"reward_model": reward_model})
        self.model = spec.build(setup.spaces, setup.dtype)
        self.noises = ("negatives",) if self._options.fresh_negatives else ()
        self._expert_terminates = bool(setup.demos.terminated.any())

    def initial_state(self, state: State) -> State:
        rngs = self._setup.generators(Stream.REWARD)
        weights = list(map(self.model.initial_weights, rngs, state["actor.weights"]))
        absorbing = torch.zeros(len(weights), 1, 1)
        return {
            "reward.weights": torch.stack(weights),
            "absorbing_reward": absorbing,
            "absorbing_floor": absorbing,
        }

    def inputs(self) -> State:
        gains = {"column_gains": torch.tensor(self._setup.features.gains)[None, None]}
        return gains | (self._endings() if self._expert_terminates else {})

    def start_from_clone(self, state: State) -> None:
        """A reward with a policy of its own starts as the clone's t."""
        if "density" not in self.model.networks:
            return
        weights, sparse = state["clone"], self._agent.sparse.to(state["clone"].device)
        if self._setup.spaces.discrete and sparse.any():
            # That policy is a softmax, to which a sparsemax's logits mean something else.
            observations = self._setup.demos.observations.expand(len(weights), -1, -1)
            clone = self._agent.actor(weights, observations, sparse)
            assert isinstance(clone, Categorical)
            dense = torch.zeros_like(sparse)
            refitted = fit_actions(self._setup, self._agent.actor, weights, dense, clone.probs)
            weights = torch.where(sparse[:, 0], refitted, weights)
        self.model.split(state["reward.weights"])["density"].copy_(weights)

    def update_reward(self, update: Update) -> None:
        """One logistic step, with demonstrated rows labelled 1 and replayed ones 0."""
        model, hp, rows = self.model, update.hp, self._setup.demo_rows
        parts, batch = model.split(update.trainable("reward")), self._labelled_rows(update)
        actions = model.actions(batch)
        score, density = model.score(parts, batch, hp)
        t = self._agent.on_batch(update).reward(self._agent.omega(update), actions).detach()
        # A narrow Gaussian's t at old actions is so low that r would follow it, not the expert.
        logit = model.logit(score, t.maximum(-hp.t_clip * hp.k * hp.reg_weight))
        # In the absorbing state t = 0.
        absorbing = model.absorbing_score(parts) if self._options.absorbing_state else None
        absorbed = batch.terminated * self._likeness(batch, hp)
        logistic = logistic_loss(logit, actions, rows, absorbed, absorbing)

        sides = (model.inputs(batch, hp), actions.weights)
        between = (interpolate_sides(values, update.uniform) for values in sides)
        slope = row_mean(model.squared_slope(parts, *between))
        loss = logistic + hp.gradient_penalty * slope
        if density is not None:
            likelihood = row_mean(density.likelihood_loss(batch.codes)[:, :rows])
            loss = loss + hp.density_weight * likelihood
        update.descend("reward", loss, hp.reward_lr)

        belief = actions.average(logit.sigmoid())
        update.metrics |= {
            "discriminator_loss": logistic,
            "discriminator_slope": slope,
            "discriminator_on_expert": row_mean(belief[:, :rows]),
            "discriminator_on_agent": row_mean(belief[:, rows:]),
        }

    def relabel(self, update: Update) -> None:
        """Give every row of the window the newest r."""
        window, parts = update.window, self.model.split(update.state["reward.weights"])
        rewards = self.model.row_rewards(parts, window, update.hp)
        if self._options.absorbing_state:
            floor, best = self._absorbing_rewards(update, parts, rewards)
            absorbing = floor.lerp(best, self._likeness(window, update.hp))
            rewards = with_termination(rewards, window.terminated, absorbing, update.hp.gamma)
        update.window = window._replace(rewards=rewards)

    def judge(self, state: State, hp: Hyperparameters, rows: Transitions) -> tuple[Tensor, Tensor]:
        """Each row's r, and what each later step would earn if it terminated there."""
        rewards = self.model.row_rewards(self.model.split(state["reward.weights"]), rows, hp)
        floor, best = state["absorbing_floor"], state["absorbing_reward"]
        return rewards, floor.lerp(best, self._likeness(rows, hp))

    def _endings(self) -> State:
        """The expert's last states, and how far from them it usually is."""
        demos = self._setup.demos
        last = demos.next_observations[:, demos.terminated[0, :, 0] > 0]
        endings, states = _evenly(last, _ENDINGS), _evenly(demos.observations, _STATES)
        width = squared_distances(states, endings).median().clamp(min=_LEAST_WIDTH)
        return {"endings": endings, "ending_width": width.reshape(1, 1, 1)}

    def _likeness(self, rows: Transitions, hp: Hyperparameters) -> Tensor:
        """To the expert's endings. It tells a landing from a crash."""
        if not self._expert_terminates:
            return torch.zeros_like(rows.terminated)
        return likeness(rows.next_observations, hp.endings, hp.ending_width)

    def _absorbing_rewards(self, update: Update, parts: State, rewards: Tensor) -> list[Tensor]:
        """After an ending that is unlike the expert's, and after one that is like them."""
        best = floor = absorbing_floor(rewards)
        if self._expert_terminates:
            learned = self.model.reward(self.model.absorbing_score(parts))
            best = learned.minimum(update.hp.value_clip).maximum(floor)
        rate = (1 / update.count).clamp(min=_ABSORBING_AVERAGE_RATE)
        update.state["absorbing_floor"].lerp_(floor, rate)
        update.state["absorbing_reward"].lerp_(best, rate)
        return [floor, best]

    def _labelled_rows(self, update: Update) -> Transitions:
        if not self._options.fresh_negatives:
            return update.batch
        fresh = self._agent.on_batch(update).actions(update.noise["negatives"]).code.detach()
        rows = self._setup.demo_rows
        codes = torch.cat([update.batch.codes[:, :rows], fresh[:, rows:]], 1)
        return update.batch._replace(codes=codes)


def _evenly(rows: Tensor, count: int) -> Tensor:
    """Always `count` of them, so that other demonstrations need no other compiled code."""
    return rows[:, torch.arange(count, device=rows.device) * rows.shape[1] // count]
