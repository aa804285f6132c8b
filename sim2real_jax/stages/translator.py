"""Giving a run its translator: reusing the one that it has, or fitting and distilling one."""

from deploy.capture.folder import Capture
from deploy.errors import Sim2RealError
from sim2real_jax.config.schema import Settings
from sim2real_jax.config.serialization import first_difference
from sim2real_jax.runs.folder import RunFolder, Stage
from sim2real_jax.runs.json_file import JsonFile
from sim2real_jax.runtime.progress import say
from sim2real_jax.stages.distillation import distil
from sim2real_jax.stages.translator_fit import fit_translator


def refuse_other_translator(run: RunFolder, settings: Settings) -> None:
    """Raise if the run has a translator, finished or not, that was fitted with other settings."""
    files = run.translator, run.unfinished(Stage.TRANSLATOR), run.unfinished(Stage.PRETRAINING)
    _refuse_other_settings(run, files, settings, settings.of_translator)


def ensure_translator(run: RunFolder, capture: Capture, settings: Settings) -> None:
    refuse_other_translator(run, settings)
    if run.translator.exists():
        say(f"Using the translator already in {run.path}.")
    else:
        fit_translator(run, capture, settings)
    _report_fault(run.translator, "translator", refuse=settings.check_translator)
    if settings.distil.when == "always":
        files = run.distilled, run.unfinished(Stage.DISTILLED)
        _refuse_other_settings(run, files, settings, ("distil.frames", "distil.updates"))
        if not run.distilled.exists():
            distil(run, settings)
        _report_fault(run.distilled, "distilled generator", refuse=settings.check_translator)


def _refuse_other_settings(
    run: RunFolder, files: tuple[JsonFile, ...], settings: Settings, names: tuple[str, ...]
) -> None:
    for file in files:
        if file.exists() and (difference := first_difference(file.settings(), settings, names)):
            raise Sim2RealError(
                f"The translator in {run.path} was fitted with {difference}. "
                "Give the same settings, or choose a new --out."
            )


def _report_fault(file: JsonFile, subject: str, *, refuse: bool) -> None:
    if (fault := file.read().fault) is None:
        return
    message = f"The {subject} {fault}. See {file.path.with_suffix('.png')}."
    if refuse:
        raise Sim2RealError(
            f"{message} Check the capture with `sim2real inspect`, or fit into a new --out "
            "with more updates, another --seed or another --preset."
        )
    say(message)
