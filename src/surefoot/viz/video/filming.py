"""Renders a recorded episode to a video file, with OpenGL or else with the ray caster."""

import collections
import functools
import math
import tempfile
from collections.abc import Callable, Iterator
from concurrent import futures
from pathlib import Path

import numpy as np
from PIL import Image

from surefoot.core import machine
from surefoot.core.errors import InputError, SurefootError
from surefoot.core.files import write_atomically
from surefoot.jax_utils.programs import Program
from surefoot.sim.render.renderer import Renderer
from surefoot.viz.video import opengl
from surefoot.viz.video.config import RendererName, VideoConfig
from surefoot.viz.video.encoding import encode, find_ffmpeg
from surefoot.viz.video.take import Take

# Seconds for each pixel. OpenGL that takes longer is software, and slower than the ray caster.
_SLOWEST_OPENGL = 1.5e-7
_SLOWEST_FOR_MESHES = 1.5e-6  # which slow the ray caster too
# The ray caster draws frames this much larger, with two rays for each pixel, to smooth the edges.
_OVERSAMPLING = math.sqrt(2)
_MOST_THREADS = 8


def make_video(take: Take, video: VideoConfig, on_alive: Callable[[], None]) -> str:
    """Write the video, and return the name of the renderer that drew it."""
    find_ffmpeg()  # or its absence would be blamed on OpenGL
    with tempfile.TemporaryDirectory(prefix="surefoot-") as scratch:
        draft = Path(scratch, f"video{video.file.suffix.lower()}")
        opengl_failure = _try_opengl(take, video.renderer, draft, on_alive)
        if opengl_failure and video.renderer == "opengl":
            raise SurefootError(
                f"Filming with OpenGL failed ({opengl_failure}). Try --renderer jax."
            )
        if opengl_failure:
            encode(take.with_inset(_ray_cast(take, on_alive)), take.size, draft)
        try:
            write_atomically(video.file, draft.read_bytes())
        except OSError as error:
            raise InputError(
                f"Cannot write {video.file}: {error.strerror}. Name another file."
            ) from None
    return "Surefoot's ray caster" if opengl_failure else "MuJoCo's OpenGL renderer"


def _try_opengl(
    take: Take, renderer: RendererName, path: Path, on_alive: Callable[[], None]
) -> str | None:
    """Returns why it made no video, or None if it did."""
    if renderer == "jax":
        return "it was not asked for"
    seconds_per_pixel = _SLOWEST_FOR_MESHES if take.model.nmesh else _SLOWEST_OPENGL
    slowest = seconds_per_pixel * math.prod(take.size) if renderer == "auto" else math.inf
    with futures.ThreadPoolExecutor(1) as pool:
        attempt = pool.submit(opengl.film, take, path, slowest)
        while futures.wait([attempt], timeout=0.5).not_done:
            on_alive()  # the OpenGL process has its own timeout
    return attempt.result()


def _ray_cast(take: Take, on_alive: Callable[[], None]) -> Iterator[np.ndarray]:
    width, height = (round(_OVERSAMPLING * side) for side in take.size)
    make = functools.partial(Renderer, take.model, take.camera, (width, height), shadows=True)
    try:
        renderer = make()
    except InputError:  # its meshes or textures are past the limits
        renderer = make(simplified=True)
    draw = Program(lambda data, sizes: renderer(data, {"geom_size": sizes}).rgb, "full")

    def finish(data: dict[str, np.ndarray], sizes: np.ndarray) -> np.ndarray:
        frame = Image.fromarray(np.asarray(draw(data, sizes))[0, 0])
        return np.asarray(frame.resize(take.size, Image.Resampling.HAMMING))

    # One frame keeps only one core busy, so several are under way at once.
    threads = min(machine.cores(), _MOST_THREADS)
    under_way: collections.deque[futures.Future[np.ndarray]] = collections.deque()
    with futures.ThreadPoolExecutor(threads) as pool:
        for pose, sizes in zip(
            take.poses(), take.geom_size.astype(np.float32)[:, None], strict=True
        ):
            data = {name: np.array([getattr(pose, name)], np.float32) for name in renderer.fields}
            draw.prepare(data, sizes)
            under_way.append(pool.submit(finish, data, sizes))
            if len(under_way) > threads:
                yield under_way.popleft().result()
                on_alive()
        yield from (frame.result() for frame in under_way)
