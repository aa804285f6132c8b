import json
import re

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deploy.arm_model import ArmModel
from deploy.capture import open_capture, read_photo
from deploy.errors import Sim2RealError
from deploy.markers import find_markers, locate_camera
from deploy.optics import Intrinsics, policy_image
from envs_mjx.robots import built_in_models

MODEL = ArmModel(built_in_models()["irb120"])


def read(folder):
    capture = open_capture(folder, MODEL.low, MODEL.high)
    return capture.joints, locate_camera(capture).position, capture.photos(64)


def edit(file, change):
    file.write_text(change(file.read_text("utf-8")), "utf-8")


def test_markers_give_the_true_camera(capture, cell):
    found = locate_camera(open_capture(capture, MODEL.low, MODEL.high))
    assert np.linalg.norm(found.position - cell.camera.position) < 0.005
    np.testing.assert_allclose(found.rotation, cell.camera.rotation, atol=0.003)


def test_every_marker_in_real_photographs_is_found(shared):
    folder = shared / "data" / "aruco"
    for name, answer in json.loads((folder / "answers.json").read_text()).items():
        found = find_markers(read_photo(folder / name), cv2.aruco.DICT_6X6_250)
        assert sorted(found) == sorted(answer["ids"])


@given(st.integers(200, 700), st.integers(200, 700), st.floats(-0.3, 0.3), st.floats(-0.3, 0.3))
def test_policy_intrinsics_follow_a_spot_through_the_crop(width, height, x, y):
    lens = Intrinsics(width, height, 190, 170, width / 2 + 5, height / 2 - 7)
    rows, columns = np.indices((height, width))
    u, v, _ = lens.matrix @ [x, y, 1]
    spot = policy_image(np.exp(-((columns - u) ** 2 + (rows - v) ** 2) / 150), 64)
    seen = (np.indices((64, 64))[::-1] * spot).sum((1, 2)) / spot.sum()
    np.testing.assert_allclose(seen, (lens.for_policy(64).matrix @ [x, y, 1])[:2], atol=0.03)


SAVED_AS = {
    "semicolons and decimal commas": lambda text: re.sub(
        r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";")
    ),
    "tabs": lambda text: text.replace(",", "\t"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "title and blank rows": lambda text: "Cell 3, Monday\n\n" + text.replace("\n", "\n,,,\n"),
    "upper-case header": lambda text: re.sub(r"^.*", lambda line: line[0].upper(), text),
    "backslashes": lambda text: text.replace("/", "\\"),
    "reversed and extra columns": lambda text: "\n".join(
        ", ".join(["note", *line.split(",")[::-1]]) for line in text.splitlines()
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_tables_as_people_save_them_give_the_clean_result(capture, form):
    clean = read(capture)
    for name in ("joints.csv", "markers.csv"):
        edit(capture / name, SAVED_AS[form])
    for result, expected in zip(read(capture), clean, strict=True):
        np.testing.assert_array_equal(result, expected)


def first_lines(count):
    return lambda text: "\n".join(text.splitlines()[:count])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("joints.csv", first_lines(4), "lists 3 photos"),
        ("joints.csv", lambda text: text.replace("q6", "q"), "header file,q1"),
        (
            "joints.csv",
            lambda text: re.sub(r"(0003.jpg),[^,]*", r"\1,nan", text),
            "line 5: q1 is 'nan'",
        ),
        ("joints.csv", lambda text: re.sub(r"(0003.jpg),[^,]*", r"\1,45", text), "not degrees"),
        ("joints.csv", lambda text: text.replace("0003", "9999"), "9999.jpg is missing"),
        ("markers.csv", first_lines(3), "shows 2 of the 2 markers"),
        ("markers.csv", lambda text: text.replace(",0.12\n", ",120\n"), "not millimetres"),
        ("markers.csv", lambda text: text.replace("4,0.6,", "4,0.5,"), "marker 4 is"),
        ("markers.csv", lambda text: text.replace("4,0.6,", "3,0.6,"), "its own id"),
        ("camera.json", lambda text: text.replace('"fx"', '"f"'), "has no 'fx'"),
        ("camera.json", lambda text: text.replace("192", "256"), "another shape"),
        ("camera.json", lambda text: "[1, 2]", "Cannot read"),
    ],
)
def test_a_wrong_table_is_named_with_its_cause(capture, name, change, message):
    edit(capture / name, change)
    with pytest.raises(Sim2RealError, match=message):
        read(capture)


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_photo_is_named(capture, kept):
    photo = capture / "images" / "0005.jpg"
    photo.write_bytes(photo.read_bytes()[: int(kept * photo.stat().st_size)])
    with pytest.raises(Sim2RealError, match=r"0005\.jpg: it is not a whole"):
        read(capture)
