"""`--preset`, which chooses the defaults that the other flags then change."""

import argparse
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import tyro

from sim2real_jax.presets import PRESETS, preset

Name = Annotated[
    str, tyro.conf.arg(metavar="|".join(PRESETS), help="The settings that other flags change.")
]


def with_preset(verb: Callable[..., None], arguments: list[str]) -> Callable[..., None]:
    signature = inspect.signature(verb)
    if "settings" not in signature.parameters:
        return verb
    parser = argparse.ArgumentParser("sim2real", add_help=False, allow_abbrev=False)
    parser.add_argument("--preset", nargs="?", const="default", default="default")
    chosen = preset(parser.parse_known_args(arguments)[0].preset)

    def run(*given: Any, preset: str, **named: Any) -> None:
        verb(*given, **named)

    *others, settings = signature.parameters.values()
    flag = inspect.Parameter("preset", settings.KEYWORD_ONLY, default="default", annotation=Name)
    parameters = [*others, flag, settings.replace(default=chosen, kind=settings.KEYWORD_ONLY)]
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__doc__ = verb.__doc__
    run.__annotations__ = verb.__annotations__ | {"preset": Name}
    return run
