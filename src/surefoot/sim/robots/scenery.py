"""The stage that a robot stands on."""

import mujoco
import numpy as np
from numpy.typing import ArrayLike

_HORIZON = (0.80, 0.85, 0.91)
_ZENITH = (0.36, 0.52, 0.76)
_LIGHT_TILE = (0.42, 0.49, 0.57)
_DARK_TILE = (0.36, 0.43, 0.51)


def add_stage(spec: mujoco.MjSpec) -> mujoco.MjsGeom:
    """Add a sky, lights and an endless floor of half-metre tiles, and return the floor.

    The floor collides with geoms whose `conaffinity` has bit 1, and with no others.
    """
    spec.add_texture(
        name="sky",
        type=mujoco.mjtTexture.mjTEXTURE_SKYBOX,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_GRADIENT,
        rgb1=_ZENITH,
        rgb2=_HORIZON,
        width=32,
        height=192,
    )
    spec.add_texture(
        name="tiles",
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=_LIGHT_TILE,
        rgb2=_DARK_TILE,
        width=128,
        height=128,
    )
    tiles = spec.add_material(name="tiles", texuniform=True, texrepeat=(2, 2), specular=0)
    tiles.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "tiles"

    spec.visual.map.shadowclip = 8  # OSMesa speckles the floor near the edge of the shadow map
    spec.visual.rgba.haze = (*_HORIZON, 1)
    spec.visual.headlight.ambient = (0.45, 0.45, 0.45)
    spec.visual.headlight.diffuse = (0.35, 0.35, 0.35)
    spec.visual.headlight.specular = (0.1, 0.1, 0.1)
    spec.worldbody.add_light(
        name="sun",
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
        mode=mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM,  # shadows are drawn only near the light's axis
        pos=(1.0, -1.5, 4.0),
        dir=(-1.0, 1.5, -4.0),
        diffuse=(0.45, 0.44, 0.41),
    )
    return spec.worldbody.add_geom(
        name="floor",
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        size=(0, 0, 0.05),
        material="tiles",
        contype=1,
        conaffinity=0,
    )


def add_camera(
    body: mujoco.MjsBody,
    name: str,
    position: ArrayLike,
    focus: ArrayLike,
    *,
    up: ArrayLike = (0, 0, 1),
    fovy: float = 45.0,
) -> mujoco.MjsCamera:
    """Add a camera that looks at a point, and return the camera.

    Args:
        body: The body that carries the camera. All vectors are in this body's frame.
        name: The camera's name.
        position: The camera's position.
        focus: The point that the camera looks at.
        up: The direction that is up in the image.
        fovy: The vertical field of view, in degrees.
    """
    ahead = np.asarray(focus) - np.asarray(position)
    right = np.cross(ahead, np.asarray(up))
    axes = [*right, *np.cross(right, ahead)]
    return body.add_camera(name=name, pos=position, xyaxes=axes, fovy=fovy)
