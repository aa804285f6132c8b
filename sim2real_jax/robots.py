"""Finding a robot's model by its name."""

from deploy.errors import Sim2RealError
from envs_mjx.robots import built_in_models


def robot_model(robot: str) -> str:
    models = built_in_models()
    if robot not in models:
        raise Sim2RealError(f"There is no robot called {robot!r}. Choose {' or '.join(models)}.")
    return models[robot]
