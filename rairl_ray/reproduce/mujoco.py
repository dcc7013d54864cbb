"""MuJoCo from the bundled Gaussian experts: returns, and divergences under each q'."""

import matplotlib

from rairl_ray.analysis.figures import STYLE, learning_curves
from rairl_ray.analysis.results import read_runs
from rairl_ray.analysis.tables import final_results
from rairl_ray.reproduce.request import Request

_ENVS = ["Hopper-v5", "Walker2d-v5", "HalfCheetah-v5", "Ant-v5"]
_STEPS = 30_000
_CONFIG = {"evaluation_interval": 5}
_DIVERGENCES = ["divergence_q1", "divergence_q1_5", "divergence_q2"]


def reproduce(request: Request) -> None:
    config = _CONFIG | {"total_steps": request.steps or _STEPS}
    folder = request.train("mujoco", _ENVS, config, [{"q": q} for q in (1, 1.5, 2)])
    if not folder:
        return
    runs, rows = read_runs(folder.path)
    final = final_results(runs, rows)
    columns = ["eval_return", "score", "clone_score", *_DIVERGENCES]
    request.save_table("mujoco_runs", final[["env", "q", "seed", *columns]])
    request.save_table("mujoco", final.groupby(["env", "q"])[columns].mean().reset_index(), True)
    with matplotlib.rc_context(STYLE):
        request.save_figure("mujoco", learning_curves(final, rows))
        for measure in _DIVERGENCES:
            request.save_figure(f"mujoco_{measure}", learning_curves(final, rows, measure))
