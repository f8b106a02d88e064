import inspect
import json

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from jax import lax, nn
from numpy.testing import assert_allclose

from surefoot.core.errors import InputError
from surefoot.deploy.onnx.translate import to_onnx

SHAPES = {"x": (6,), "m": (3, 4), "s": ()}
WEIGHTS = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
ORDER = np.array([4, -1, 0, 0, 2])
AWKWARD = np.array([0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, -2.5, 3.0], np.float32)


@jax.custom_vjp
def doubled(x):
    return 2 * x


doubled.defvjp(lambda x: (2 * x, None), lambda _, g: (2 * g,))


def whole(x):
    return (3 * x).astype(jnp.int32)


def rotate(quaternion, vector):
    w, axis = quaternion[0], quaternion[1:]
    return vector + 2 * jnp.cross(axis, jnp.cross(axis, vector) + w * vector)


def each(*functions):
    return lambda x, m, s: [function(x) for function in functions]


EXPRESSIONS = {
    "arithmetic": lambda x, m, s: [x + s, 1 - m, -x * x, m / (2 + s * s), m * m[:, :1], s - x[0]],
    "powers": lambda x, m, s: [x**3, x**-2, abs(x) ** 1.5, 2.0**x, abs(m) ** s, x ** whole(s)],
    "roots": each(jnp.sqrt, lax.rsqrt, jnp.cbrt, jnp.square, jnp.reciprocal),
    "exponentials": each(jnp.exp, jnp.exp2, jnp.expm1, jnp.log, jnp.log1p, jnp.log2, jnp.log10),
    "trigonometry": each(jnp.sin, jnp.cos, jnp.tan, jnp.asin, jnp.acos, jnp.atan, jnp.deg2rad),
    "hyperbolic": each(jnp.sinh, jnp.cosh, jnp.tanh, jnp.asinh, jnp.acosh, jnp.atanh),
    "atan2": lambda x, m, s: [jnp.atan2(x[:, None], x), jnp.atan2(1.0, x), jnp.atan2(m, -1.0)],
    "rounding": each(jnp.floor, jnp.ceil, jnp.round, lax.round, jnp.trunc, jnp.sign),
    "modulo": lambda x, m, s: [x % 0.75, x % -2, jnp.fmod(x, 2), x // 0.5, jnp.hypot(x, s)],
    "integers": lambda x, m, s: [whole(x) // 2, whole(x) % -3, whole(x) ** 2, whole(x).sum()],
    "casts": lambda x, m, s: [x.astype(bool), (x > 0) * 2.0, whole(x) / 2, (x > 0).sum()],
    "activations": each(nn.relu, nn.elu, nn.swish, nn.softplus, nn.sigmoid, nn.leaky_relu, nn.mish),
    "more activations": each(nn.gelu, lambda x: nn.gelu(x, False), nn.softmax, nn.log_softmax),
    "clipping": lambda x, m, s: [x.clip(-1, 1), lax.clamp(-0.5, m, 0.5), jnp.maximum(x, s)],
    "comparisons": lambda x, m, s: [x < s, x <= 1, x > s, x >= 1, x == 1, x != s],
    "logic": lambda x, m, s: [(x > 0) & (s < 1), ~(x > 0) | (x > 1), (x > 0) ^ (x > s)],
    "boolean order": lambda x, m, s: [(x > 0) > (s > 0), jnp.maximum(x > 1, x < 0), (x > 0).max()],
    "where": lambda x, m, s: [
        jnp.where(s > 0, x, 1.0),
        jnp.where(x > 0, x > 1, x < -1),
        jnp.where(np.arange(6) > 2, s, 0.0),
        jnp.select([x > 1, x > 0], [x, -x], 3.0),
    ],
    "not finite": lambda x, m, s: [jnp.nan_to_num(jnp.log(x)), jnp.isfinite(1 / x)],
    "reductions": lambda x, m, s: [m.sum(0), m.mean(), m.max(1), m.min(), m.prod(1), s.sum()],
    "statistics": lambda x, m, s: [m.std(1), jnp.linalg.norm(m, axis=0), jnp.linalg.norm(x, 1)],
    "any and all": lambda x, m, s: [(m > 1).any(0), (m > -1).all(1)],
    "running sums": lambda x, m, s: [m.cumsum(1), lax.cumsum(x, reverse=True), jnp.diff(x)],
    "argmax": lambda x, m, s: [m.argmin(0), (x > 0).argmax(), nn.one_hot(x.argmax(), 6) @ WEIGHTS],
    "weights": lambda x, m, s: [x @ WEIGHTS, WEIGHTS.T @ x, m @ WEIGHTS.T, WEIGHTS @ m.T],
    "products": lambda x, m, s: [x @ x, m @ m.T, m @ x[:4], jnp.outer(x, x), (m > 0) @ (m.T > 0)],
    "einsum": lambda x, m, s: [
        jnp.einsum("ij,ij->j", m, m),
        jnp.einsum("ij,ij->i", WEIGHTS[:3], m),
        jnp.einsum("ij,k->kji", m, x),
        jnp.trace(m),
        jnp.diag(m[:, :3]),
    ],
    "quaternion": lambda x, m, s: [rotate(m[0], x[:3]), rotate(m[1], jnp.array([0.0, 0, -1]))],
    "joining": lambda x, m, s: [
        jnp.concatenate([x, jnp.ones(2), s[None]]),
        jnp.concatenate([m, WEIGHTS[:3]], axis=1),
        jnp.stack([x, -x], axis=1),
        jnp.array([[s, 0.0], [1.0, x[2]]]),
    ],
    "splitting": lambda x, m, s: [*jnp.split(m, [1, 1], axis=1), *jnp.unstack(m, axis=1), *m],
    "slicing": lambda x, m, s: [x[1:4], x[-1], x[::-2], m[1:, ::2], m[..., None, 0], x[:0]],
    "shapes": lambda x, m, s: [m.T, m.ravel(), m.reshape(2, 6, order="F"), jnp.full((2, 3), s)],
    "repeating": lambda x, m, s: [jnp.tile(m, (2, 2)), x.repeat(2), jnp.roll(m, -1, 1), m[::-1]],
    "padding": lambda x, m, s: [
        jnp.pad(m, ((1, 0), (0, 2))),
        jnp.pad(x, 2, mode="edge"),
        lax.pad(m, s, [(-1, 2, 1), (1, -2, 0)]),
    ],
    "gather": lambda x, m, s: [
        x[ORDER],
        x[jnp.arange(3) * 2],
        m[:, ORDER[1:]],
        m[ORDER[1:, None], ORDER[2:]],
        m[WEIGHTS[:3] > 0],
        jnp.take_along_axis(m, np.array([[3], [0], [1]]), axis=1),
    ],
    "gather out of range": lambda x, m, s: [x[np.array([9, 1])], jnp.take(m, ORDER, axis=0)],
    "set": lambda x, m, s: [
        x.at[2].set(s),
        m.at[:, 1:3].set(0.0),
        m.at[:, np.array([3, 9, 0])].set(x[:3]),
        jnp.zeros((2, 6)).at[1].set(x),
    ],
    "accumulate": lambda x, m, s: [
        x.at[ORDER].add(x[:5]),
        x.at[ORDER].subtract(1.0),
        m.at[1].multiply(s),
        m.at[:, ORDER].max(0.5),
        jnp.zeros(6).at[ORDER].min(x[1:]),
    ],
    "dynamic slices": lambda x, m, s: [
        lax.dynamic_slice(m, (1, 3), (2, 2)),
        lax.dynamic_update_slice(x, m[0], (jnp.array(2) - 1,)),
        lax.dynamic_index_in_dim(jnp.asarray(WEIGHTS), whole(s), keepdims=False),
        lax.dynamic_slice(jnp.asarray(WEIGHTS), (x.argmax(), 1), (1, 2)),
    ],
    "branches": lambda x, m, s: [
        lax.cond(s > 0, jnp.sin, jnp.cos, x),
        lax.cond(s > 0, lambda: 1.0, lambda: 2.0),
        lax.cond(True, jnp.sin, jnp.sort, x),
        lax.switch(whole(s), [jnp.sin, jnp.abs, jnp.ones_like], m),
    ],
    "calls": each(jax.jit(lambda x: x @ WEIGHTS), jax.checkpoint(jnp.sin), doubled, jnp.copy),
    "transformations": lambda x, m, s: [
        jax.vmap(lambda row, i: row.at[i].add(row[i]))(m, ORDER[2:]),
        jax.grad(lambda x: (x * jnp.tanh(x)).sum())(x),
        lax.stop_gradient(x),
    ],
    "constants": lambda x, m, s: [
        x * jnp.sort(WEIGHTS[:, 0]) + jnp.linspace(0, 1, 6),
        x + jax.random.normal(jax.random.split(jax.random.key(0))[1], (6,)),
        x + lax.fori_loop(0, 3, lambda i, total: total + i, 0.0),
        x + (jnp.arange(6) - 3) // 2 + jnp.eye(6)[1] + jnp.zeros(6).at[ORDER].add(1.0),
    ],
    "nothing to compute": lambda x, m, s: [x, x, s, jnp.ones((2, 3)), 1.0, jnp.zeros(0)],
}


def named(expression):
    return lambda inputs: {f"out{i}": y for i, y in enumerate(expression(**inputs))}


def start(model):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_agrees(function, shapes):
    """Half the samples are made of the numbers at which formulas tend to go wrong."""
    model = to_onnx(function, shapes, {})
    session, rng = start(model), np.random.default_rng(0)
    samples = {
        name: np.concatenate(
            [rng.normal(size=(8, *shape)), rng.choice(AWKWARD, (8, *shape))], dtype=np.float32
        )
        for name, shape in shapes.items()
    }
    expected = jax.jit(jax.vmap(function))(samples)
    for batch in (1, 16):
        results = session.run(list(expected), {name: x[:batch] for name, x in samples.items()})
        for name, result in zip(expected, results, strict=True):
            wanted = np.asarray(expected[name])[:batch]
            assert_allclose(result, wanted, rtol=1e-5, atol=1e-5, strict=True, err_msg=name)
    return model


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_onnx_runtime_agrees_with_jax(name):
    assert_agrees(named(EXPRESSIONS[name]), SHAPES)


@pytest.fixture(scope="module")
def policy():
    rng = np.random.default_rng(0)
    layers = eqx.filter_eval_shape(
        lambda key: (eqx.nn.GRUCell(6, 8, key=key), eqx.nn.MLP(8, 3, 16, 2, nn.elu, key=key)),
        jax.random.key(0),
    )
    cell, mlp = jax.tree.map(
        lambda x: jax.device_put(rng.normal(0, 0.3, x.shape)) if hasattr(x, "shape") else x, layers
    )
    norm = eqx.nn.LayerNorm(8)

    def act(inputs):
        obs = (inputs["obs"] - WEIGHTS[:, 0]) / jnp.sqrt(jnp.square(WEIGHTS[:, 1]) + 0.1)
        memory = cell(obs[jnp.arange(6)[::-1]].at[0].set(0.0), inputs["memory"])
        return {"next_memory": memory, "action": jnp.tanh(mlp(norm(memory)))}

    return act


def test_a_recurrent_policy_has_one_plain_matmul_per_weight_matrix(policy):
    graph = assert_agrees(policy, {"obs": (6,), "memory": (8,)}).graph
    stored = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    weights = [stored[node.input[1]] for node in graph.node if node.op_type == "MatMul"]
    assert weights == [(6, 24), (8, 24), (8, 16), (16, 16), (16, 3)]


def test_translating_a_policy_compiles_nothing(policy, caplog):
    jax.clear_caches()
    with jax.log_compiles():
        to_onnx(policy, {"obs": (6,), "memory": (8,)}, {})
        assert "Compiling" not in caplog.text
        to_onnx(named(lambda x: [x + jnp.sort(WEIGHTS[:, 0])]), {"x": (6,)}, {})
        assert "Compiling" in caplog.text


def test_the_interface_is_as_asked():
    inputs = {"z": (2, 3), "unused": (1,), "a": ()}
    metadata = {"names": ["hüfte"], "dt": 0.02, "kp": np.array([1.5, 2.0]), "n": np.int32(3)}
    model = to_onnx(lambda given: {"y": given["z"].T, "b": given["a"]}, inputs, metadata)
    session = start(model)
    assert [(x.name, x.shape, x.type) for x in session.get_inputs()] == [
        (name, ["batch", *shape], "tensor(float)") for name, shape in inputs.items()
    ]
    outputs = [(y.name, y.shape) for y in session.get_outputs()]
    assert outputs == [("y", ["batch", 3, 2]), ("b", ["batch"])]
    stored = session.get_modelmeta().custom_metadata_map
    assert {key: json.loads(text) for key, text in stored.items()} == metadata | {"kp": [1.5, 2.0]}
    assert (model.ir_version, model.opset_import[0].version) == (7, 12)


def test_memory_may_be_empty():
    function = named(lambda memory, x: [jnp.concatenate([memory, x]), 2 * memory, memory.sum()])
    assert_agrees(function, {"memory": (0,), "x": (2,)})


def test_dead_code_is_dropped_even_if_it_has_no_translation():
    def expression(x, m, s):
        jax.debug.print("{}", x)
        return jax.jit(lambda x, ranked: [-x, ranked + x @ WEIGHTS[:, 0]])(x, jnp.sort(x))[:1]

    graph = to_onnx(named(expression), SHAPES, {}).graph
    assert [node.op_type for node in graph.node] == ["Neg", "Identity"]
    assert not graph.initializer


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (lambda x: jnp.sort(x), "'sort' at .* Write it with arithmetic"),
        (lambda x: jnp.sort(x) + 1, "'sort' at "),  # JAX has traced sort for the line above
        (lambda x: jnp.linalg.inv(x[:4].reshape(2, 2)), r"'lu' \(part of 'inv'\)"),
        (lambda x: x[x.argmax()], "index depends on the inputs.*one_hot"),
        (lambda x: x.at[whole(x)].add(1.0), "index depends on the inputs"),
        (lambda x: x.at[0].apply(jnp.sin), r"set\(f\(x\[i\]\)\)"),
        (lambda x: whole(x) & 1, "'and' .* bits of integers"),
        (lambda x: x.astype(jnp.bfloat16), "bfloat16 values. Use float32"),
        (lambda x: lax.fori_loop(0, 3, lambda _, y: y * y, x), "'scan' .* Python for loop"),
        (lambda x: lax.cond(x[0] > 0, lambda: jnp.sort(x), lambda: x), "'sort' at "),
        (lambda x: jax.pure_callback(np.sin, x, x), "cannot call Python"),
    ],
)
def test_an_operation_without_a_translation_is_named_with_its_line(term, message):
    with pytest.raises(InputError, match=message) as raised:
        to_onnx(named(lambda x: [2 * jax.jit(term)(x)]), {"x": (6,)}, {})
    assert f"{inspect.getfile(term)}:{term.__code__.co_firstlineno}:" in str(raised.value)


def test_an_output_may_not_share_a_name_with_an_input():
    with pytest.raises(InputError, match="'x' names both"):
        to_onnx(lambda inputs: inputs, {"x": (1,)}, {})
