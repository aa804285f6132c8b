"""The verb that checks the installation."""

import sys

import sim2real_jax as api


def doctor() -> None:
    """Say which device is in use and which extras, cameras and libraries work."""
    checks = api.doctor()
    for check in checks:
        mark = "ok" if check.works else "FAULT" if check.needed else "no"
        print(f"{mark:7}{check.name:26}{check.found}")
        if not check.works:
            print(f"{'':33}{check.fix}")
    if any(check.needed and not check.works for check in checks):
        sys.exit(1)


VERBS = (doctor,)
