"""The built-in robots: one MJCF file each. Importing this does not start JAX."""

from importlib import resources


def built_in_models() -> dict[str, str]:
    """Each robot's MJCF text, by name."""
    files = sorted(resources.files(__name__).iterdir(), key=lambda file: file.name)
    models = (file for file in files if file.name.endswith(".xml"))
    return {file.name.removesuffix(".xml"): file.read_text("utf-8") for file in models}
