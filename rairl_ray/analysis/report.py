"""`rairl report`: one self-contained page, and the same content as CSV, LaTeX and PDF."""

import base64
import html
import io
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from rairl_ray.analysis import explanation, figures
from rairl_ray.analysis.results import join_results, read_runs, write_csv
from rairl_ray.analysis.statistics import TARGET_SCORE
from rairl_ray.analysis.tables import MEASURES, final_results, summarize
from rairl_ray.files import atomically
from rairl_ray.storage.run_folder import find_runs

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<link rel="icon" href="data:,"><title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 82rem; margin: auto; padding: 1rem }}
img {{ max-width: 100% }} div {{ overflow-x: auto }} td {{ white-space: nowrap }}
table {{ border-collapse: collapse }}
th, td {{ border-bottom: 1px solid #ddd; padding: .25rem .6rem; text-align: left }}
</style>
<h1>{title}</h1>
{body}
</html>
"""
_METHOD = (
    "A score is 0 for random actions and 1 for the demonstrations. Each run counts with its last "
    "evaluation. The IQM is the mean of the middle half of the runs; its 95% interval comes from a "
    "bootstrap over runs within each task. A run reaches the target when three evaluations in a "
    f"row average {TARGET_SCORE}; the medians count a run that never does as the slowest."
)
_FURTHER_CURVES = {
    "Success rate": "success_rate",
    "Held-out error": "held_out_error",
    "Divergence to the expert": "divergence_q2",
}
_MAX_EXPLAINED, _MAX_DRAWN = 100, 6
_LATEX_ESCAPES = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "–": "--"}
)


def write_report(folder: Path) -> Path:
    runs, rows = read_runs(folder)
    extras = folder / "report"
    extras.mkdir(exist_ok=True)
    write_csv(join_results(runs, rows), extras / "results.csv")
    counts = ", ".join(
        f"{count} {status}" for status, count in runs["status"].value_counts().items()
    )
    body = [f"<p>{len(runs)} runs: {html.escape(counts)}.</p>"]
    if len(rows):
        final = final_results(runs, rows)
        summary = summarize(final)
        write_csv(summary, extras / "summary.csv")
        readable = _readable(summary)
        (extras / "summary.tex").write_text(_latex(readable), encoding="utf-8")
        body += ["<h2>Results</h2>", _table(readable), f"<p>{_METHOD}</p>"]
        with matplotlib.rc_context(figures.STYLE):
            for title, figure in _figures(final, rows, summary).items():
                figure.savefig(extras / f"{title.lower().replace(' ', '_')}.pdf")
                body += [f"<h2>{title}</h2>", _image(figure, title)]
    body += _rewards(folder, extras)
    if len(failed := runs[runs["status"] == "failed"]):
        body += ["<h2>Failed runs</h2>", _table(failed[["run_id", "experiment", "cause"]])]
    page = _PAGE.format(title=html.escape(folder.resolve().name), body="\n".join(body))
    with atomically(folder / "report.html") as temporary:
        temporary.write_text(page, encoding="utf-8")
    return folder / "report.html"


def _figures(final: pd.DataFrame, rows: pd.DataFrame, summary: pd.DataFrame) -> dict[str, Figure]:
    final = final.dropna(subset=list(MEASURES), how="all")
    if final.empty:
        return {}
    drawn = {
        "Learning curves": figures.learning_curves(final, rows),
        "Interquartile means": figures.intervals(summary.dropna(subset="iqm")),
        "Heat maps": figures.heat_maps(final),
    }
    for title, measure in _FURTHER_CURVES.items():
        if measure in final and len(known := final[final[measure].notna()]):
            drawn[title] = figures.learning_curves(known, rows, measure)
    return {title: figure for title, figure in drawn.items() if figure}


def _rewards(folder: Path, extras: Path) -> list[str]:
    """Each run's terms side by side, since seeds that disagree show what the data leaves open."""
    lines = []
    first: dict[str, tuple[str, explanation.TaskModel]] = {}
    for run in find_runs(folder):
        if model := explanation.latest_model(run):
            first.setdefault(run.info()["env"], (run.path.name, model))
            wants = "; ".join(f"{term.wish}: {term.share:.0%}" for term in model.terms)
            lines.append({"Run": run.path.name, "Wants": wants or "–"})
    if not lines:
        return []
    write_csv(pd.DataFrame(lines), extras / "rewards.csv")
    body = ["<h2>What the expert wants</h2>", _table(pd.DataFrame(lines[:_MAX_EXPLAINED]))]
    for name, model in list(first.values())[:_MAX_DRAWN]:
        words = "<br>".join(map(html.escape, explanation.sentences(model)))
        body += [f"<h3>{html.escape(name)}</h3>", f"<p>{words}</p>"]
        with matplotlib.rc_context(figures.STYLE):
            if figure := explanation.terms_figure(model):
                body.append(_image(figure, "Terms of the reward"))
    return body


def _readable(summary: pd.DataFrame) -> pd.DataFrame:
    def text(column: str, style: str) -> pd.Series:
        return summary[column].map(lambda value: "–" if pd.isna(value) else format(value, style))

    def measured(column: str) -> pd.Series:
        return text(column, ".2f").mask(summary["measure"] == "held_out_error", text(column, ".3g"))

    interval = "[" + measured("low") + ", " + measured("high") + "]"
    fewest, most = text("env_steps", ","), text("max_env_steps", ",")
    successes = {"Success": "success_rate", "Cloning's success": "clone_success_rate"}
    return pd.DataFrame(
        {
            "Environment": summary["env"],
            "Setting": summary["setting"],
            "Runs": summary["runs"],
            "Failed": summary["failed"],
            "Steps": fewest.where(fewest == most, fewest + "–" + most),
            "Measure": summary["measure"],
            "IQM": measured("iqm"),
            "95% interval": interval.where(summary["low"].notna(), "–"),
            "Cloning": measured("cloning"),
            **{name: text(key, ".0%") for name, key in successes.items() if summary[key].count()},
            f"Reach {TARGET_SCORE}": summary["reached"],
            f"Steps to {TARGET_SCORE}": text("env_steps_to_target", ",.0f"),
            f"CPU-s to {TARGET_SCORE}": text("cpu_seconds_to_target", ",.0f"),
        }
    )


def _table(table: pd.DataFrame) -> str:
    return f"<div>{table.to_html(index=False, escape=True, border=0, justify='left')}</div>"


def _latex(table: pd.DataFrame) -> str:
    header, *lines = (
        " & ".join(str(cell).translate(_LATEX_ESCAPES) for cell in cells) + r" \\"
        for cells in (table.columns, *table.itertuples(index=False))
    )
    begin = r"\begin{tabular}{ll" + "r" * (table.shape[1] - 2) + "}"
    parts = (begin, r"\toprule", header, r"\midrule", *lines, r"\bottomrule", r"\end{tabular}")
    return "\n".join(parts) + "\n"


def _image(figure: Figure, title: str) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg")
    data = base64.b64encode(buffer.getvalue()).decode()
    return f'<img alt="{title}" src="data:image/svg+xml;base64,{data}">'
