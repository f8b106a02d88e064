"""The ray caster, against MuJoCo's own rays and its OpenGL renderer."""

import jax
import mujoco
import numpy as np
import pytest
from rendering import SIZE, by_opengl, mujoco_rays, overhead, snapshot, stacked

import surefoot
from surefoot.sim.render import renderer as renderer_module

KINDS = ("sphere", "capsule", "ellipsoid", "cylinder", "box")
CAMERAS = ("fixed", "mounted", "tracking", "flat")
WORLDS = 6


def jumble(rng):
    """Two of each primitive, adrift over a height field, a slab of floor and an endless one."""
    bodies = "".join(
        f'<body><freejoint/><geom type="{kind}" size=".1 .1 .1"/></body>' for kind in KINDS * 2
    )
    model = mujoco.MjModel.from_xml_string(f"""
    <mujoco>
      <statistic extent="1"/>
      <asset><hfield name="hills" nrow="7" ncol="9" size="1 .8 .4 .1"/></asset>
      <worldbody>
        <geom type="plane" size="0 0 1" pos="0 0 -1.2"/>
        <geom type="plane" size=".6 .9 1" pos="1.5 0 -.6" euler="10 -20 30"/>
        <geom type="hfield" hfield="hills" pos="-.3 0 -.8" euler="8 5 20"/>
        <geom size="2" group="3"/><geom size="1.5" rgba="1 0 0 0"/>
        <camera name="fixed" pos="0 -3 2" xyaxes="1 0 0 0 2 3"/>
        <camera name="flat" pos="3 0 2.5" xyaxes="0 1 0 -1 0 1" projection="orthographic" fovy="3"/>
        <body>
          <joint type="ball"/><geom size=".01" group="4"/>
          <camera name="mounted" pos="0 0 2.6" fovy="70"/>
          <camera name="tracking" mode="trackcom" pos="-3 0 1" xyaxes="0 -1 0 1 0 3"/>
        </body>
        {bodies}
      </worldbody>
    </mujoco>""")
    model.hfield_data = rng.uniform(size=model.nhfielddata)
    model.geom_size[-10:] = rng.uniform(0.02, 0.45, (10, 3))
    model.geom_rbound[-10:] = 1  # `mj_ray` culls by it
    data = mujoco.MjData(model)
    data.qpos[:4] = [1, *rng.uniform(-0.3, 0.3, 3)]
    data.qpos[4:] = np.hstack([rng.uniform(-0.9, 0.9, (10, 3)), rng.normal(size=(10, 4))]).ravel()
    mujoco.mj_fwdKinematics(model, data)
    return model, data


# Unoptimized code rounds differently, as a GPU's may.
@pytest.fixture(scope="module", params=[3, 0], ids=["optimized", "unoptimized"])
def jumbles(request):
    models, datas = zip(*(jumble(np.random.default_rng(s)) for s in range(WORLDS)), strict=True)
    renderer = surefoot.Renderer(models[0], CAMERAS, SIZE)
    inputs = stacked(datas, renderer.fields), stacked(models, ("geom_size", "hfield_data"))
    with pytest.MonkeyPatch.context() as patch:
        # Several chunks of worlds and of tiles, and neither divides evenly.
        patch.setitem(renderer_module._CHUNKS, jax.default_backend(), (60_000, 7_000))
        draw = jax.jit(renderer, compiler_options={"xla_backend_optimization_level": request.param})
        return models, datas, jax.device_get(draw(*inputs))


@pytest.mark.parametrize("camera", CAMERAS)
def test_random_scenes_of_every_primitive_agree_with_mujocos_rays(jumbles, camera):
    models, datas, images = jumbles
    seen = set()
    for world, (model, data) in enumerate(zip(models, datas, strict=True)):
        depth, geom = mujoco_rays(model, data, camera)
        ours = jax.tree.map(lambda array: array[world, CAMERAS.index(camera)], images)  # noqa: B023
        assert (ours.segmentation == geom).mean() >= 0.999
        same = (ours.segmentation == geom) & (depth < 20)
        assert np.abs(ours.depth[same] - depth[same]).max() < 1e-3
        assert np.isinf(ours.depth[ours.segmentation < 0]).all()
        seen |= set(model.geom_type[geom[geom >= 0]].tolist())
    assert len(seen) == len(KINDS) + 2


LIT = """
<mujoco>
  <visual><global offwidth="96" offheight="72"/><quality offsamples="0"/></visual>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1=".2 .4 .7" rgb2=".8 .8 .9" width="32"/>
    <texture name="t" type="2d" builtin="checker" rgb1=".9 .8 .7" rgb2=".2 .3 .4" width="256"
             height="256"/>
    <material name="t" texture="t" texrepeat="{repeat}" texuniform="{uniform}" specular="0"/>
    <material name="green" rgba=".2 .8 .3 1"/>
  </asset>
  <worldbody>
    <light {light} diffuse=".6 .5 .4"/>
    <camera name="eye" pos="0.3 -2.5 2" xyaxes="1 0 0 0 2 2.8" {lens}/>
    <geom type="plane" size="{floor} .05" material="t"/>
    <body pos="0 0 .5" name="things">
      <geom size=".3" rgba=".9 .2 .2 1"/>
      <geom type="capsule" size=".15 .3" pos="-.8 0 0" euler="40 30 0" material="green"/>
      <geom type="box" size=".2 .1 .3" pos=".8 0 0" euler="0 0 30" rgba=".2 .3 .9 1"/>
      <geom type="cylinder" size=".2 .1" pos=".4 -.7 -.2" euler="20 0 0"/>
      <geom type="ellipsoid" size=".3 .1 .2" pos="-.3 .8 0" rgba=".9 .9 .2 1" material="green"/>
    </body>
  </worldbody>
</mujoco>
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "scene",
    [
        {
            "light": 'type="directional" mode="trackcom" pos="2 -1 4" dir="-2 1 -4"',
            "floor": "0 0",
            "repeat": "2 1",
            "uniform": "true",
            "lens": "",
        },
        {
            "light": 'pos="-1 -1 3" mode="targetbody" target="things" cutoff="60" exponent="2"',
            "floor": "2 1.5",
            "repeat": "3 2",
            "uniform": "false",
            "lens": 'resolution="96 72" sensorsize="4 3" focal="3 3.4" principal=".4 .2"',
        },
    ],
    ids=["sun", "spot and calibrated lens"],
)
def test_colours_and_shadows_are_near_opengls(scene, opengl, tmp_path):
    model = mujoco.MjModel.from_xml_string(LIT.format(**scene))
    ours = snapshot(model, "eye", (96, 72), shadows=True).rgb
    difference = np.abs(ours.astype(int) - by_opengl(model, opengl, tmp_path)).max(axis=2)
    assert np.median(difference) <= 3
    assert (difference < 30).mean() > 0.9


def test_a_shadow_falls_where_geometry_says():
    model = overhead(
        '<geom type="plane" size="0 0 1" rgba="1 .5 0 1"/>'
        '<geom type="box" size=".5 .5 .001" pos="-1 0 2"/>'
        '<geom type="box" size=".2 .2 .001" pos="-1 1.5 2" castshadow="false"/>'
    )
    image = snapshot(model, "top", shadows=True)
    floor, dark = image.segmentation == 0, np.zeros((32, 32), bool)
    dark[12:20, 20:28] = True
    assert not image.rgb[dark].any()
    np.testing.assert_allclose(
        image.rgb[floor & ~dark] - np.array([255, 128, 0]) / 2**0.5, 0, atol=1
    )


def test_anti_aliasing_shades_a_pixel_by_how_much_of_it_is_covered():
    model = overhead('<geom type="box" size="1.0625 1 .1" rgba="1 1 1 1"/>')  # to mid-pixel
    row = snapshot(model, "top", samples=2).rgb[16, :, 0]
    assert row[[6, 7, 8]].tolist() == [0, 90, 180]


@pytest.mark.parametrize("kind", ["box", "cylinder", "ellipsoid"])
def test_a_simplified_mesh_is_drawn_as_the_shape_that_fits_it(kind):
    turn, tilt = np.meshgrid(np.arange(24) * np.pi / 12, np.arange(13) * np.pi / 12)
    ring = np.stack([np.cos(turn), np.sin(turn), np.sign(np.cos(tilt) + 1e-9)], -1)
    corners = {
        "box": np.array(list(np.ndindex(2, 2, 2))) * 2 - 1,
        "cylinder": ring[[0, -1]],
        "ellipsoid": np.abs(np.stack([np.sin(tilt), np.sin(tilt), np.cos(tilt)], -1)) * ring,
    }[kind].reshape(-1, 3)
    size = {"cylinder": (0.5, 0.5, 0.9)}.get(kind, (0.4, 0.7, 0.9))
    vertices = " ".join(map(str, (corners * size + [0.2, 0, 0]).ravel()))
    mesh = overhead('<geom type="mesh" mesh="m"/>', f'<mesh name="m" vertex="{vertices}"/>')
    sizes = " ".join(map(str, size[1:] if kind == "cylinder" else size))
    primitive = overhead(f'<geom type="{kind}" size="{sizes}" pos=".2 0 0"/>')
    data = mujoco.MjData(primitive)
    mujoco.mj_forward(primitive, data)
    _, expected = mujoco_rays(primitive, data, "slant", (32, 32))
    assert (expected == 0).mean() > 0.1
    assert (snapshot(mesh, "slant", simplified=True).segmentation == expected).mean() > 0.99


def test_each_kind_of_variation_changes_the_picture_and_none_does_by_default():
    model = surefoot.CartpoleBalance().build().compile()
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    renderer = surefoot.Renderer(model, "overview", (32, 32))
    fields = {name: getattr(data, name) for name in renderer.fields}
    nominal = {name: getattr(model, name) for name in renderer_module.LOOKS}
    kinds = [{}, *({kind: 0.2} for kind in vars(surefoot.Variation()))]
    worlds = [(fields, nominal)] + [
        surefoot.Variation(**kind).apply(model, jax.random.key(0), fields, nominal)
        for kind in kinds
    ]
    inputs = jax.tree.map(
        lambda *leaves: np.stack([x.reshape(leaves[0].shape) for x in leaves]), *worlds
    )
    plain, *varied = jax.jit(renderer)(*inputs).rgb
    assert [bool((image != plain).any()) for image in varied] == list(map(bool, kinds))


@pytest.mark.slow
def test_a_further_world_costs_little_more_memory_than_its_image():
    def scratch_bytes(worlds, geoms):
        model = overhead('<geom size=".1"/>' * geoms)
        renderer, data = surefoot.Renderer(model, "slant"), mujoco.MjData(model)
        shapes = {
            name: jax.ShapeDtypeStruct((worlds, *getattr(data, name).shape), np.float32)
            for name in renderer.fields
        }
        program = jax.jit(lambda data: renderer(data).rgb).lower(shapes).compile()
        return program.memory_analysis().temp_size_in_bytes

    assert scratch_bytes(4096, 200) - scratch_bytes(512, 200) < 8 * (4096 - 512) * 64 * 64


def test_it_lowers_for_cuda_with_no_library_call_or_callback():
    model, data = jumble(np.random.default_rng(0))
    renderer = surefoot.Renderer(model, "fixed", shadows=True)
    traced = jax.jit(renderer).trace(stacked([data], renderer.fields))
    assert "custom_call" not in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("slants",), "Unknown camera 'slants'. Choose from: top, slant, fish."),
        (("fish",), "fisheye"),
        (([],), "at least one camera"),
        (("top", (0, 64)), "above 0"),
        (("top", (100_000, 100_000)), "10,000,000,000 rays for each world"),
    ],
)
def test_what_cannot_be_drawn_is_refused(arguments, message):
    with pytest.raises(surefoot.InputError, match=message):
        surefoot.Renderer(overhead(""), *arguments)
