"""Shows a session in MuJoCo Studio, which has both a desktop window and a web page."""

import collections
import contextlib
import io
import time
from collections.abc import Callable, Iterator

import mujoco
import numpy as np
from mujoco.studio import launch_passive, messages, plugin, ux, viewer_protocol
from mujoco.studio.app import inputs
from mujoco.studio.dear_imgui import dear_imgui as imgui

from surefoot.core.errors import InputError
from surefoot.viz.ghost import GHOST_RGBA, Ghost
from surefoot.viz.live.session import POSE, Session
from surefoot.viz.video.take import MARKER_RADIUS, MARKER_RGBA

_KEYS = {
    "forward": "W",
    "back": "S",
    "left": "Q",
    "right": "E",
    "turn left": "A",
    "turn right": "D",
    "stop": "Space",
    "push": "P",
    "restart": "R",
}


class _Panel(plugin.ViewerPlugin):
    """Runs on the viewer's thread, and shares only its public attributes with the simulation's."""

    def __init__(self, orders: tuple[str, ...], say: Callable[[str], None]) -> None:
        self.given: collections.deque[str] = collections.deque()
        self.lines: list[str] = []
        self.geoms: list[mujoco.MjvGeom] = []
        self._orders, self._say, self._mouse = orders, say, ux.UxState()

    @messages.handler
    def on_init(self, _: viewer_protocol.ViewerInitEvent) -> None:
        if port := getattr(self.viewer, "port", None):
            self._say(f"Open http://localhost:{port}/ (from afar, through ssh -L). Ctrl-C ends it.")

    @messages.handler
    def on_model(self, event: messages.ModelEvent) -> None:
        model, camera = event.model, self.viewer.camera
        mujoco.mjv_defaultFreeCamera(model, camera)
        free = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
        if free.size and model.body_subtreemass[free[0]] > model.body_mass.sum() / 2:
            camera.type, camera.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, free[0]
            camera.distance = max(2, 4 * model.body_pos[free[0], 2])
            camera.azimuth, camera.elevation = 60, -20

    @messages.handler
    def on_update(self, _: messages.UpdateEvent) -> None:
        viewer = self.viewer
        viewer.extra_geoms[:] = self.geoms
        scene = viewer.model, viewer.data, viewer.camera, viewer.vis_options, viewer.perturb
        inputs.handle_mouse_events(*scene, self._mouse, move_camera=viewer.client_camera is None)
        for order in self._orders:
            if imgui.IsKeyChordPressed(getattr(imgui.Key, _KEYS[order])):
                self.given.append(order)

    @messages.handler
    def on_build_gui(self, _: messages.BuildGuiEvent) -> None:
        if imgui.Begin("Surefoot", flags=imgui.WindowFlags.AlwaysAutoResize):
            for line in self.lines:
                imgui.TextUnformatted(line)
            for order in self._orders:
                if imgui.Button(f"{_KEYS[order]}: {order}"):
                    self.given.append(order)
        imgui.End()


def show(
    session: Session,
    model: mujoco.MjModel,
    *,
    port: int | None,
    say: Callable[[str], None],
    refresh: Callable[[], str],
) -> None:
    """Until the window is closed.

    Args:
        port: For a web page, on loopback. 0 takes a free one, and None a desktop window.
        refresh: Called every second. It returns a line about the policy.
    """
    config = viewer_protocol.ViewerConfig(
        title="Surefoot", gfx="" if port is None else "web", http_port=port or 0, private=True
    )
    panel, data = _Panel(session.orders, say), mujoco.MjData(model)
    ghost = Ghost(model)
    due = refreshed = time.monotonic() - 1
    with (
        _naming_a_busy_port(port),
        contextlib.redirect_stdout(io.StringIO()),  # its banner is full of terminal escapes
        launch_passive.launch(config, plugins=[panel]) as handle,
    ):
        handle.set_model(model, data=data)
        while handle.is_running():
            if time.monotonic() >= refreshed + 1:
                about, refreshed = refresh(), time.monotonic()
            while panel.given:
                session.obey(order := panel.given.popleft())
                say(f"{order.capitalize()}. {_status(session)[-1]}")
            shown = session.step()
            for name in shown.keys() & set(POSE):
                getattr(data, name)[:] = shown[name]
            panel.geoms, panel.lines = list(_extra_geoms(shown, ghost)), [about, *_status(session)]
            handle.sync()
            due = max(due + (session.env.control_dt or 0.02), time.monotonic() - 0.1)
            time.sleep(max(0, due - time.monotonic()))


@contextlib.contextmanager
def _naming_a_busy_port(port: int | None) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "in use" not in str(error):
            raise
        raise InputError(f"Port {port or 8080} is in use. Give --port another.") from None


def _status(session: Session) -> list[str]:
    lines = [f"Failed episodes: {session.falls}"]
    if (command := session.command) is not None:
        lines.append("Forward {:+.2f} m/s, left {:+.2f} m/s, turn {:+.2f} rad/s".format(*command))
    return lines


def _extra_geoms(shown: dict[str, np.ndarray], ghost: Ghost) -> Iterator[mujoco.MjvGeom]:
    yield from (_capsule(*ends) for ends in shown.get("markers", ()) if np.ptp(ends, 0).any())
    if "ghost" in shown:
        colour = np.array([*GHOST_RGBA[:3], 0.6], np.float32)
        for shape in zip(ghost.types, ghost.sizes, *ghost.placed(shown["ghost"]), strict=True):
            mujoco.mjv_initGeom(geom := mujoco.MjvGeom(), *shape, colour)
            yield geom


def _capsule(start: np.ndarray, end: np.ndarray) -> mujoco.MjvGeom:
    geom, kind = mujoco.MjvGeom(), mujoco.mjtGeom.mjGEOM_CAPSULE
    colour = np.array(MARKER_RGBA, np.float32)
    mujoco.mjv_initGeom(geom, kind, np.zeros(3), np.zeros(3), np.eye(3).ravel(), colour)
    mujoco.mjv_connector(geom, kind, MARKER_RADIUS, start.astype(float), end.astype(float))
    return geom
