"""One run of the suite, in a process of its own."""

import argparse
from pathlib import Path
from typing import NamedTuple

from rairl_ray.files import atomically

from .experts import record
from .tasks import TASKS


class Run(NamedTuple):
    task: str
    method: str
    seed: int

    def path(self, out: Path) -> Path:
        return out / f"{self.task}_{self.method}_{self.seed}.csv"


def train(run: Run, args: argparse.Namespace) -> None:
    from rairl_ray import Trainer

    task, path = TASKS[run.task], run.path(args.out)
    demos = args.demos / task.demos if isinstance(task.demos, Path) else task.demos
    if callable(demos):
        with task.make() as env:
            record(env, demos, task.episodes, run.seed, demos := path.with_suffix(".npz"))
    config = {"demos": demos, "demo_episodes": task.episodes} | task.config | args.config
    trainer = Trainer(run.method, task.env, seed=run.seed, **config)
    results = trainer.train(min(task.steps, args.most_steps), progress=False)
    if args.save:
        trainer.save(path.with_suffix(""))
    trainer.close()
    with atomically(path) as temporary:
        results.to_csv(temporary, index=False)
