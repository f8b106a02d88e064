"""Meshes and textures, against MuJoCo's own rays and its OpenGL renderer."""

import jax
import mujoco
import numpy as np
import pytest
from rendering import SIZE, by_opengl, mujoco_rays, overhead, snapshot, stacked

import surefoot
from surefoot import mdp
from surefoot.sim.render import meshes, textures
from surefoot.sim.render import renderer as renderer_module

Kind = mujoco.mjtGeom
CORNERS = np.array(list(np.ndindex(2, 2, 2))) * 2 - 1


def add_ring(spec, name, around, across, radius=0.3, *, has_uv=False):
    """A torus: it has a hole, and hides parts of itself."""
    u, v = np.indices((around + 1, across + 1)).reshape(2, -1) / [[around], [across]]
    out = radius * (1 + 0.35 * np.cos(2 * np.pi * v))
    height = 0.35 * radius * np.sin(2 * np.pi * v)
    vertices = np.c_[out * np.cos(2 * np.pi * u), out * np.sin(2 * np.pi * u), height]
    first = np.arange(len(u)).reshape(around + 1, -1)[:-1, :-1].reshape(-1, 1)
    faces = first + np.array([0, across + 1, across + 2, 0, across + 2, 1])
    mesh = spec.add_mesh(name=name, uservert=vertices.ravel(), userface=faces.ravel())
    if has_uv:
        mesh.usertexcoord = np.c_[u, v].ravel()


def heap():
    """Trees of one to three levels, and more bodies and geoms than one node can hold."""
    spec = mujoco.MjSpec.from_string('<mujoco><statistic extent="1"/></mujoco>')
    add_ring(spec, "fine", 130, 70, 0.5)
    add_ring(spec, "coarse", 9, 5)
    spec.add_mesh(name="cube", uservert=(0.1 * CORNERS).ravel())
    world = spec.worldbody
    world.add_geom(type=Kind.mjGEOM_PLANE, size=(0, 0, 1), pos=(0, 0, -1))
    world.add_geom(size=(0.3, 0, 0))
    world.add_geom(type=Kind.mjGEOM_MESH, meshname="fine", rgba=(1, 0, 0, 0))
    for names in [["fine"], ["cube"] * 11, *[["coarse"]] * 33]:
        body = world.add_body()
        body.add_freejoint()
        for index, name in enumerate(names):
            body.add_geom(
                type=Kind.mjGEOM_MESH, meshname=name, pos=index * np.array([0.15, 0.01, 0.03])
            )
    mdp.add_camera(world, "fixed", (0, -3, 2), (0, 0, 0))
    flat = mdp.add_camera(world, "flat", (3, 0, 2.5), (0, 0, 0), fovy=3)
    flat.proj = mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC
    return spec.compile()


def test_random_heaps_of_meshes_agree_with_mujocos_rays(monkeypatch):
    model, cameras, rng = heap(), ("fixed", "flat"), np.random.default_rng(0)
    datas = [mujoco.MjData(model) for _ in range(5)]
    for data in datas:
        data.qpos[:] = np.hstack([rng.uniform(-1, 1, (35, 3)), rng.normal(size=(35, 4))]).ravel()
        mujoco.mj_fwdKinematics(model, data)
    # Several chunks of worlds, and several rounds of pairs in each.
    monkeypatch.setitem(renderer_module._CHUNKS, jax.default_backend(), (10_000, 1_024))
    renderer = surefoot.Renderer(model, cameras, SIZE)
    images = jax.device_get(jax.jit(renderer)(stacked(datas, renderer.fields)))
    for world, index in np.ndindex(len(datas), len(cameras)):
        depth, geom = mujoco_rays(model, datas[world], cameras[index])
        assert (model.geom_type[geom] == Kind.mjGEOM_MESH).mean() > 0.2
        assert (images.segmentation[world, index] == geom).mean() >= 0.999
        assert np.isclose(images.depth[world, index], depth, atol=1e-4).mean() >= 0.999


@pytest.mark.slow
@pytest.mark.parametrize("file", ["franka_emika_panda/scene.xml", "robotstudio_so101/scene.xml"])
def test_an_arms_own_meshes_agree_with_mujocos_rays(shared, file):
    model = surefoot.Pick(robot_file=str(shared / "robots" / file)).build().compile()
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    depth, geom = mujoco_rays(model, data, "overview", (64, 64))
    image = snapshot(model, "overview", (64, 64))
    assert (model.geom_type[geom] == Kind.mjGEOM_MESH).any()
    assert ((image.segmentation == geom) & np.isclose(image.depth, depth, rtol=1e-4)).mean() >= 0.99


def test_meshes_cast_shadows_and_a_camera_sees_out_of_the_one_that_it_is_in():
    model = overhead(
        '<geom type="plane" size="0 0 1" rgba="1 .5 0 1"/>'
        '<geom type="mesh" mesh="slab" pos="-1 0 2"/>'
        '<geom type="mesh" mesh="slab" pos="-1 1.5 2" castshadow="false"/>'
        '<geom type="mesh" mesh="housing" pos="0 0 5" castshadow="false"/>',
        "".join(
            f'<mesh name="{name}" vertex="{" ".join(map(str, (CORNERS * size).ravel()))}"/>'
            for name, size in {"slab": (0.5, 0.5, 0.001), "housing": (3, 3.1, 1)}.items()
        ),
    )
    image, dark = snapshot(model, "top", shadows=True), np.zeros((32, 32), bool)
    dark[12:20, 20:28] = True
    np.testing.assert_array_equal(~image.rgb.any(2), dark)
    assert set(image.segmentation.ravel()) == {0, 1, 2}


def textured(uniform):
    """Every shape, with a plain texture in one row and a cube texture in another, under a sky."""
    spec = mujoco.MjSpec()
    spec.visual.global_.offwidth, spec.visual.global_.offheight = 240, 160
    spec.visual.quality.offsamples, spec.visual.map.haze = 0, 0
    spec.visual.headlight.ambient, spec.visual.headlight.diffuse = (1, 1, 1), (0, 0, 0)
    spec.visual.headlight.specular, spec.stat.extent = (0, 0, 0), 50
    spec.visual.map.znear = 0.001
    waves = 127 + 127 * np.sin(np.indices((48, 48)) * 2 * np.pi / 48)
    for kind in mujoco.mjtTexture.__members__.values():
        faces = [
            np.dstack([*waves, np.full((48, 48), 50 * f)]) for f in range(6 if kind.value else 1)
        ]
        image = np.uint8(np.vstack(faces))
        texture = spec.add_texture(name=kind.name, type=kind, width=48, height=len(image))
        texture.data = image.tobytes()
        material = spec.add_material(name=kind.name, texuniform=uniform, texrepeat=(2, 1))
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = kind.name
    add_ring(spec, "mapped", 24, 12, 0.33, has_uv=True)
    add_ring(spec, "unmapped", 24, 12, 0.33)
    world = spec.worldbody
    world.add_geom(type=Kind.mjGEOM_PLANE, size=(5, 1.5, 1), material="mjTEXTURE_2D")
    shapes = [{"type": Kind(kind), "size": (0.3, 0.25, 0.35)} for kind in range(2, 7)]
    shapes += [{"type": Kind.mjGEOM_MESH, "meshname": name} for name in ("mapped", "unmapped")]
    for height, material in ((0.6, "mjTEXTURE_2D"), (1.8, "mjTEXTURE_CUBE")):
        for place, shape in enumerate(shapes):
            if material.endswith("CUBE") and shape.get("meshname") == "mapped":
                continue  # which OpenGL leaves white
            world.add_geom(
                pos=(place - 3, 0, height), quat=(3, 1, 0.5, 0.2), material=material, **shape
            )
    mdp.add_camera(world, "eye", (0.5, -6, 2.5), (0, 0, 1.2))
    return spec.compile()


@pytest.mark.slow
@pytest.mark.parametrize("uniform", [False, True])
def test_textures_lie_on_every_shape_and_the_sky_as_in_opengl(uniform, opengl, tmp_path):
    model = textured(uniform)
    image = snapshot(model, "eye", (240, 160))
    difference = np.abs(image.rgb.astype(int) - by_opengl(model, opengl, tmp_path)).max(axis=2)
    misses = {g: np.median(difference[image.segmentation == g]) for g in range(-1, model.ngeom)}
    assert {geom: miss for geom, miss in misses.items() if not miss < 16} == {}


def test_a_fine_texture_fades_to_its_mean_far_away_and_shows_nearby():
    def seen(repeat):
        assets = (
            '<texture name="t" type="2d" builtin="flat" rgb1="0 0 0" mark="random" random=".5" '
            'markrgb="1 1 1" width="64" height="64"/>'
            f'<material name="t" texture="t" texuniform="true" texrepeat="{repeat} {repeat}"/>'
        )
        return snapshot(
            overhead('<geom type="plane" size="0 0 1" material="t"/>', assets), "top"
        ).rgb

    near, far = seen(0.1), seen(20)
    assert near.std() > 40
    assert far.std() < 5
    assert far.mean() == pytest.approx(near.mean(), rel=0.15)


def test_with_meshes_and_textures_it_lowers_for_cuda_with_no_library_call():
    model = textured(uniform=False)
    renderer = surefoot.Renderer(model, "eye")
    traced = jax.jit(renderer).trace(stacked([mujoco.MjData(model)], renderer.fields))
    assert "custom_call" not in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (
            meshes,
            "MOST_TRIANGLES",
            "1,152 triangles, and the limit is 1,000. The largest is 'mapped'",
        ),
        (textures, "MOST_TEXELS", "53,248 pixels, and the limit is 1,000"),
    ],
)
def test_meshes_and_images_past_the_limit_are_refused_unless_simplified(
    module, limit, message, monkeypatch
):
    monkeypatch.setattr(module, limit, 1000)
    with pytest.raises(surefoot.InputError, match=f"{message}.*simplified"):
        surefoot.Renderer(textured(uniform=False), "eye")
    surefoot.Renderer(textured(uniform=False), "eye", simplified=True)
