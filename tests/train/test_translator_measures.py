from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import wasserstein_distance

from envs_mjx.arrays import resized
from envs_mjx.rendering.scene import published_camera
from envs_mjx.robots import built_in_models
from envs_mjx.robots.arm import load_arm
from nets.gan.generator import Backdrop
from nets.patches import to_patches, to_pixels
from train.calibration.photo_model import on_black
from train.calibration.poses import random_poses
from train.gan.metrics import arm_error, histogram_distances, measure
from train.gan.pairs import draw, in_chunks

BLUE, SAND = np.array([0.1, 0.2, 0.8]), np.array([0.7, 0.6, 0.4])


@pytest.fixture(scope="module")
def drawn():
    arm = load_arm(built_in_models()["irb120"])
    scene = on_black(arm, published_camera(arm))
    return in_chunks(lambda joints: draw(scene, joints)[1], 8, random_poses(arm, 24, 0))


def photographed(drawn, arm=BLUE, ground=SAND, shift=(0, 0)):
    matrix = np.c_[np.eye(2), shift]
    masks = np.array([cv2.warpAffine(mask, matrix, (64, 64)) for mask in drawn.mask])[..., None]
    noise = np.random.default_rng(0).normal(0, 0.01, (*masks.shape[:3], 3))
    return np.float32(masks * arm + (1 - masks) * ground + noise)


@given(st.integers(0, 2**31))
def test_the_histogram_distance_is_scipys_wasserstein_distance(seed):
    first, second = (
        np.random.default_rng(seed).integers(0, [[[[[256]]]], [[[[90]]]]], (2, 2, 5, 5, 3)) / 255
    )
    expected = [
        wasserstein_distance(first[..., c].ravel(), second[..., c].ravel()) for c in range(3)
    ]
    np.testing.assert_allclose(histogram_distances(first, second), expected, atol=1e-9)


@pytest.mark.parametrize("shift", [(0, 0), (0.4, 0), (-0.5, 0.5), (0, 2), (-3, 1)])
def test_a_known_shift_of_the_arm_is_measured(drawn, shift):
    measures = measure(drawn, photographed(drawn, shift=shift), photographed(drawn))
    assert measures.arm_shift_px == pytest.approx(np.hypot(*shift), abs=0.1)
    assert measures.fault is None if np.hypot(*shift) < 1 else "moves the arm" in measures.fault


def test_each_way_of_failing_is_named_and_ranks_below_a_sound_translator(drawn):
    true = photographed(drawn)
    failures = {
        "collapsed": true[[0] * len(true)],
        "swapped": photographed(drawn, arm=SAND, ground=BLUE),
        "the scene": photographed(drawn, ground=SAND / 2),
        "wrong colour": photographed(drawn, arm=BLUE[[0, 2, 1]]),
        "the arm": np.roll(true, 1, 0),
    }
    sound = measure(drawn, true + 0.05, true)
    for words, translated in failures.items():
        measures = measure(drawn, translated, true)
        assert words in measures.fault and measures.rank > sound.rank


def test_flickering_photos_do_not_fail_a_sound_translator(drawn):
    true = photographed(drawn)
    gains = np.random.default_rng(0).uniform(0.6, 1.25, (len(true), 1, 1, 1))
    assert measure(drawn, true, gains * true).fault is None


@pytest.mark.parametrize("side", [224, 128, 80])
def test_shrinking_a_translation_matches_opencv(side):
    images = np.random.default_rng(0).random((1, side, side, 3), np.float32)
    expected = cv2.resize(images[0], (64, 64), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(resized(images, 64)[0], expected, atol=1e-3)


@pytest.mark.parametrize(("opacity", "fails"), [(0.9, False), (0.2, True)])
def test_a_see_through_arm_fails_by_its_own_pixels(drawn, opacity, fails):
    true, solid = photographed(drawn), drawn.mask[drawn.mask > 0.5].mean()
    faint = photographed(drawn, arm=opacity * BLUE + (1 - opacity) * SAND)
    errors = [arm_error(drawn.mask, images, true) for images in (faint, SAND)]
    assert errors[0] == pytest.approx((1 - opacity) * solid * np.abs(BLUE - SAND).mean(), rel=0.02)
    measures = replace(measure(drawn, true, true), arm_error=errors[0], armless_error=errors[1])
    assert ("reproduce the arm" in (measures.fault or "")) == fails


def test_a_generator_starts_with_an_arm_that_hides_any_background(drawn):
    mask, green = drawn.mask[..., None], np.float32([0.1, 0.55, 0.2])
    room, change = np.random.default_rng(0).random((64, 64, 3), np.float32), mask * (0.5 - green)
    backdrop = Backdrop(0 * room + green, room, 4, 1)
    backdrop.start_opaque(change, drawn.mask, mask * BLUE)
    composed = backdrop.compose(to_patches(2 * change, 4), np.zeros((24, 16, 16, 96), np.float32))
    np.testing.assert_allclose(to_pixels(composed, 4), mask * BLUE + (1 - mask) * room, atol=1e-3)
