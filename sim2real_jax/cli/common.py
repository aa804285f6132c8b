"""Arguments and wording that several verbs share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro
from tyro.conf import Positional

from envs_mjx.robots import built_in_models
from envs_mjx.settings import ArmSettings

if TYPE_CHECKING:
    from train.scores import Evaluation

CapturePath = Annotated[
    Positional[Path], tyro.conf.arg(metavar="CAPTURE", help="A capture folder.")
]
Out = Annotated[Path, tyro.conf.arg(metavar="FOLDER", help="Where to write.")]
AsJson = Annotated[bool, tyro.conf.arg(name="json", help="Print only JSON.")]
ArmChanges = Annotated[ArmSettings, tyro.conf.arg(name="")]
RobotName = Annotated[
    str,
    tyro.conf.arg(
        metavar="|".join([*built_in_models(), "FILE"]), help="The arm, or its MJCF or URDF file."
    ),
]


def in_words(scores: "Evaluation") -> str:
    return (
        f"{scores.stopped_10cm:.1%} of {scores.episodes} episodes ended within 10 cm of the goal, "
        f"{scores.stopped_5cm:.1%} within 5 cm; {scores.said_arrived:.1%} said they had arrived."
    )
