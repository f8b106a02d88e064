import itertools
import re

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from jax import lax
from jax.scipy.linalg import cho_factor, cho_solve
from mujoco import mjx
from numpy.testing import assert_allclose

from surefoot.sim.engines.portable import with_safe_solvers, without_solver_library

HOPPER = """
<mujoco>
  <option integrator="{}" solver="{}" cone="{}"/>
  <worldbody>
    <geom type="plane" size="1 1 1"/>
    <body pos="0 0 0.24">
      <joint type="slide" axis="1 0 0"/>
      <joint type="slide" axis="0 0 1"/>
      <joint axis="0 1 0" damping="0.1"/>
      <geom size="0.05" pos="0.03 0 -0.2"/>
    </body>
  </worldbody>
</mujoco>
"""


def library_calls(traced):
    """XLA hands triangular solves to cuBLAS after lowering, so they count as well."""
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    return set(re.findall(r"cusolver|cublas|stablehlo\.(?:triangular_solve|cholesky)", text))


def hoppers(*options):
    model = mjx.put_model(mujoco.MjModel.from_xml_string(HOPPER.format(*options)), impl="jax")
    data = mjx.make_data(model, impl="jax")

    def step(state):
        after = mjx.step(model, data.replace(**state))
        return {"qpos": after.qpos, "qvel": after.qvel}, after.qfrc_constraint

    qvel = np.random.default_rng(0).normal(0, 0.3, (4, 3)).astype(np.float32)
    return jax.jit(jax.vmap(step)), {"qpos": np.zeros_like(qvel), "qvel": qvel}


@pytest.mark.slow
def test_mjx_steps_alike_without_the_library():
    step, start = hoppers("implicitfast", "Newton", "pyramidal")

    def rollout(step):
        return jax.jit(lambda state: lax.scan(lambda s, _: step(s), state, length=20)).trace(start)

    plain, portable = rollout(step), rollout(without_solver_library(step))
    assert "cusolver" in library_calls(plain)
    assert not library_calls(portable)
    expected, contact_forces = plain.lower().compile()(start)
    got, _ = portable.lower().compile()(start)
    assert np.asarray(contact_forces).any(axis=(0, 2)).all()
    assert_allclose(got["qpos"], expected["qpos"], atol=1e-5)
    assert_allclose(got["qvel"], expected["qvel"], atol=1e-4)


@pytest.mark.slow
def test_another_integrator_solver_and_cone_need_no_library_either():
    step, start = hoppers("Euler", "CG", "elliptic")
    assert not library_calls(jax.jit(without_solver_library(step)).trace(start))


def random_matrices(dtype, *shape):
    real, imaginary = np.random.default_rng(0).normal(size=(2, *shape))
    return (real + 1j * imaginary if dtype == np.complex64 else real).astype(dtype)


def assert_replaced(function, *args):
    plain, portable = jax.jit(function), jax.jit(without_solver_library(function))
    assert library_calls(plain.trace(*args))
    assert not library_calls(portable.trace(*args))
    assert_allclose(portable(*args), plain(*args), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("dtype", "n"), [(np.float32, 1), (np.float32, 18), (np.complex64, 3)])
def test_cholesky_reads_only_the_lower_triangle(dtype, n):
    root = random_matrices(dtype, 2, 3, n, n)
    a = np.where(np.tri(n), root @ root.mT.conj() + np.eye(n, dtype=dtype), np.nan)
    assert_replaced(lambda a: lax.linalg.cholesky(a, symmetrize_input=False), a)


def test_every_kind_of_triangular_solve():
    flags = ("left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal")

    def solve_all_ways(a, b):
        solutions = []
        for values in itertools.product([False, True], repeat=len(flags)):
            kind = dict(zip(flags, values, strict=True))
            x = lax.linalg.triangular_solve(a, b if kind["left_side"] else b.mT, **kind)
            solutions.append(x.ravel())
        return jnp.stack(solutions)

    a = random_matrices(np.complex64, 2, 4, 4) + 4 * np.eye(4, dtype=np.float32)
    assert_replaced(solve_all_ways, a, random_matrices(np.complex64, 2, 4, 3))


def solve(b):
    return cho_solve(cho_factor(jnp.outer(b, b) + np.diag([1.0, 2.0, 3.0])), b)


custom_solve = jax.custom_jvp(solve)
custom_solve.defjvp(lambda primals, tangents: jax.jvp(solve, primals, tangents))

NESTINGS = {
    "while": lambda b: lax.while_loop(lambda x: solve(x).sum() > 0.5, solve, b),
    "cond": lambda b: lax.cond(b[0] > 0, solve, jnp.sin, b),
    "scan": lambda b: lax.map(solve, jnp.stack([b, -b])),
    "custom_jvp": custom_solve,
    "checkpoint": jax.checkpoint(solve),
    "grad": jax.grad(lambda b: solve(b).sum()),
}


@pytest.mark.parametrize("name", NESTINGS)
def test_nested_programs_are_rewritten(name):
    assert_replaced(NESTINGS[name], np.array([1.0, 0.5, 2.0], np.float32))


def test_the_wrapped_function_can_be_mapped_and_sharded():
    mesh, rows = jax.sharding.Mesh(jax.devices()[:1], ("worlds",)), jax.P("worlds")
    mapped = jax.vmap(without_solver_library(solve))
    sharded = jax.jit(jax.shard_map(mapped, mesh=mesh, in_specs=rows, out_specs=rows))
    b = random_matrices(np.float32, 4, 3)
    assert_allclose(sharded(b), jax.jit(jax.vmap(solve))(b), atol=1e-5)


@pytest.mark.slow  # since those run on the oldest JAX
def test_many_factorizations_at_once_do_not_hang_a_cpu():
    """With LAPACK, JAX 0.10 never returns from this on two cores."""

    def factorize(matrices):
        def once(shift, _):
            factors = [lax.linalg.cholesky(matrices * (count + shift)) for count in range(1, 9)]
            return 1e-9 * sum(jnp.sin(factor).sum() for factor in factors), factors[3]

        return lax.scan(once, 0.0, length=20)[1][-1]

    identities = np.tile(np.eye(24, dtype=np.float32), (128, 1, 1))
    factor = jax.jit(with_safe_solvers(factorize, portable=False))(identities)
    assert_allclose(factor, 2 * identities, atol=1e-4)
