"""The report of a training, of a sweep, and of an evaluation on the robot."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from deploy.policy_file import PolicyInfo
from sim2real_jax.config.schema import Settings
from sim2real_jax.config.serialization import flatten, to_json
from sim2real_jax.parts.description import in_words
from sim2real_jax.reports.page import SIMULATED, Page, headline, write_page
from sim2real_jax.runs.folder import RunFolder
from sim2real_jax.runs.records import RobotEvaluation
from train.evaluation.scores import Evaluation, SimulatedEvaluation

if TYPE_CHECKING:
    from sim2real_jax.hardware.pick_trials import PickScores
    from sim2real_jax.sweeps.ranking import Ranked

CELL = {
    "Calibration": {
        "calibration.jpg": "The outline should follow the arm. Dots mark the workspace."
    },
    "Translation": {
        "translator.png": "From the top: simulated frames, their translations, your photos, and "
        "those translated back."
    },
}
EPISODES = {
    "good_episode.gif": "One that succeeded, as the policy saw it.",
    "failed_episode.gif": "One that failed, as the policy saw it.",
}
MEASURED = (
    "These figures come from the arm that was connected: the tool's place is worked out from its "
    "measured joints. Behind a fake controller, that too is a simulation."
)
SHOWN_OF_POLICY = ("robot", "margin", "goal_height", "horizon", "target_size", "keep_out")


def report_run(run: RunFolder, settings: Settings) -> Path:
    scores, on_photos = run.evaluation.read(), run.photo_score.read_if_present()
    part = settings.task.part
    words = f"The part is {in_words(part)}." if part else ""
    sections = CELL | {
        "Your part": {run.part_sheet.name: "Each of its photos, then the part as it is drawn."},
        "On your photos": {"photo_score.jpg": f"{on_photos}. A cross marks each estimate."},
        "Learning curve": {"curve.png": "In simulation."},
        "Over the workspace": {"evaluation.png": "In simulation."},
        "Joint angles": {"joint_angles.png": "Over every step of the simulated episodes."},
        "Simulated episodes": EPISODES,
    }
    metrics = _picks(scores) or headline(
        scores, settings.task.tells_arrival, settings.task.traits.grasp_poses
    )
    title = f"{run.path.resolve().name}: a policy for the {run.robot}"
    page = Page(title, SIMULATED, metrics, sections, _flat(settings), subject=words)
    return write_page(run.path, page)


def report_sweep(run: RunFolder, settings: Settings, ranking: "list[Ranked]") -> Path:
    best = ranking[0]
    metrics = {
        "ended within 1 cm, with the best setting": f"{best.stopped_1cm:.1%}",
        "ended within 5 cm": f"{best.stopped_5cm:.1%}",
        "its median error": f"{best.median_error_cm:.1f} cm",
        "settings tried": str(len(ranking)),
    }
    table = [
        {
            "Rank": place,
            "Setting": row.label,
            "1 cm": f"{row.stopped_1cm:.1%}",
            "5 cm": f"{row.stopped_5cm:.1%}",
            "10 cm": f"{row.stopped_10cm:.1%}",
            "95% interval of the rate that ranks": ""
            if row.seeds < 2
            else f"{row.interval_low:.1%} to {row.interval_high:.1%}",
            "Seeds": row.seeds,
            "Ending": row.ending,
        }
        for place, row in enumerate(ranking, 1)
    ]
    own = best.best_run.relative_to(run.path)
    sections = CELL | {
        "Learning curves": {"curves.png": "Each band runs from the worst seed to the best."},
        "The best run over the workspace": {f"{own}/evaluation.png": "In simulation."},
        "Its simulated episodes": {f"{own}/{name}": text for name, text in EPISODES.items()},
    }
    title = f"{run.path.resolve().name}: a sweep for the {run.robot}"
    return write_page(run.path, Page(title, SIMULATED, metrics, sections, _flat(settings), table))


def report_trials(
    folder: Path, info: PolicyInfo, scores: Evaluation, tells_arrival: bool, options: dict[str, Any]
) -> Path:
    sections = {
        "Over the workspace": {
            "heat_map.png": "Each point shows the nearest position's success rate."
        },
        "Paths": {"trajectories.png": "From the measured joints."},
        "Episodes": EPISODES,
    }
    return _on_the_arm(folder, "trials", info, headline(scores, tells_arrival), sections, options)


def report_picks(
    folder: Path, info: PolicyInfo, scores: "PickScores", options: dict[str, Any]
) -> Path:
    metrics = {"picked the part up": f"{scores.picked:.1%}"}
    if scores.mean_steps is not None:
        metrics["steps for a pick, on average"] = f"{scores.mean_steps:.1f}"
    if scores.median_error_mm is not None:
        metrics["median error from put to seen"] = f"{scores.median_error_mm:.1f} mm"
    metrics["episodes"] = f"{scores.episodes:,}"
    sections = {
        "Over the workspace": {
            "heat_map.png": "Each point shows the nearest place's success rate."
        },
        "Errors": {"errors.png": "An offset that all share points to the camera's calibration."},
        "Episodes": EPISODES,
    }
    return _on_the_arm(folder, "picks", info, metrics, sections, options)


def _on_the_arm(
    folder: Path, what: str, info: PolicyInfo, metrics: dict, sections: dict, options: dict
) -> Path:
    settings = options | {name: getattr(info, name) for name in SHOWN_OF_POLICY}
    title = f"{folder.resolve().name}: {what} on the {info.robot}"
    return write_page(folder, Page(title, MEASURED, metrics, sections, settings))


def report_finetuning(
    run: RunFolder, settings: Settings, best: Evaluation, rows: list[RobotEvaluation]
) -> Path:
    table = [
        {
            "Policy": f"student, after {row.steps:,} steps" if row.steps else "teacher",
            "Ended within 10 cm": f"{row.scores.stopped_10cm:.0%}",
            "5 cm": f"{row.scores.stopped_5cm:.0%}",
            "Robot steps so far": f"{row.robot_steps:,}",
        }
        for row in rows
    ]
    title = f"{run.path.resolve().name}: learning on the {run.robot}"
    source = f"{MEASURED} Targets were virtual."
    metrics = headline(best, settings.task.tells_arrival)
    return write_page(run.path, Page(title, source, metrics, CELL, _flat(settings), table))


def _picks(scores: SimulatedEvaluation) -> dict[str, str]:
    """Return the headline of a run that picks, and nothing for any other."""
    if scores.picked is None:
        return {}
    return {
        "picked the part": f"{scores.picked:.1%}",
        "ended empty-handed": f"{scores.empty_handed:.1%}",
        "crashed": f"{scores.crashed:.1%}",
        "episodes": f"{scores.episodes:,}",
    }


def _flat(settings: Settings) -> dict[str, Any]:
    return dict(flatten(to_json(settings)))
