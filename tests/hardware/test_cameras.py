import time

import cv2
import numpy as np
import pytest

import sim2real_jax as s2r
from deploy.camera_guard import GuardedCamera
from deploy.drivers.exposure import LockableCamera

WIDTH, HEIGHT, FRAMES = 64, 48, 60


def numbered(number):
    """Mostly red, with the frame's number in its green."""
    return np.full((HEIGHT, WIDTH, 3), (200, 4 * number, 20), np.uint8)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)
    file = str(tmp_path_factory.mktemp("realsense") / "colour.db3")
    device = rs.software_device()
    sensor, lens, stream = device.add_sensor("colour"), rs.intrinsics(), rs.video_stream()
    lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy = WIDTH, HEIGHT, 61, 62, 31, 25
    stream.type, stream.fmt, stream.intrinsics = rs.stream.color, rs.format.rgb8, lens
    stream.index, stream.uid, stream.width, stream.height, stream.fps, stream.bpp = (
        0,
        1,
        WIDTH,
        HEIGHT,
        30,
        3,
    )
    profile = sensor.add_video_stream(stream)
    recorder, queue = rs.recorder(file, device), rs.frame_queue()
    sensor.open(profile)
    sensor.start(queue)
    for number in range(FRAMES):
        frame = rs.software_video_frame()
        frame.pixels, frame.stride, frame.bpp = numbered(number), 3 * WIDTH, 3
        frame.timestamp, frame.frame_number = 1000 * number / 30, number
        frame.domain, frame.profile = (
            rs.timestamp_domain.hardware_clock,
            profile.as_video_stream_profile(),
        )
        sensor.on_video_frame(frame)
        queue.wait_for_frame()
        time.sleep(1 / 30)
    sensor.stop()
    sensor.close()
    del recorder
    return file


def test_realsense_gives_rgb_and_its_lens_after_warm_up_and_reports_the_end(recording):
    with GuardedCamera(s2r.camera_driver("realsense", recording)) as eye:
        assert eye.camera.intrinsics() == s2r.Intrinsics(WIDTH, HEIGHT, 61, 62, 31, 25)
        first, second = eye.read(), eye.read()
        number = first[0, 0, 1] // 4
        assert number > 30 and eye.settings == {}
        np.testing.assert_array_equal([first, second], [numbered(number), numbered(number + 2)])
        with pytest.raises(s2r.Sim2RealError, match=r"stopped sending|no frame in time"):
            for _ in range(FRAMES):
                eye.read()


def test_a_realsense_mode_that_is_not_offered_is_a_clear_error(recording):
    with pytest.raises(s2r.Sim2RealError, match="frame size"):
        s2r.camera_driver("realsense", recording).open((640, 480))


def test_a_webcam_gives_rgb_past_its_warm_up_and_queued_frames(tmp_path):
    video = cv2.VideoWriter(
        str(tmp_path / "feed.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (WIDTH, HEIGHT)
    )
    for number in range(FRAMES):
        video.write(numbered(number)[..., ::-1].copy())
    video.release()
    camera = s2r.camera_driver("webcam", str(tmp_path / "feed.avi"))
    camera.open(None)
    np.testing.assert_allclose(camera.read(), numbered(34), atol=3.0)


class LinearSensor(LockableCamera):
    """Automatic mode exposes for 120, though the control says 30."""

    exposure, automatic = 30.0, True

    def read(self):
        return np.full((4, 4, 3), min(120 if self.automatic else self.exposure, 255), np.uint8)

    def _go_manual(self):
        self.automatic = False
        return {"exposure": self.exposure}

    def _set(self, name, value):
        self.exposure = value
        return value


def test_locking_keeps_the_automatic_brightness_and_can_be_restored():
    settings = LinearSensor().lock(None)
    assert settings["exposure"] == pytest.approx(120, rel=0.06)
    later = LinearSensor()
    assert later.lock(settings) == settings and later.read().max() == settings["exposure"]
