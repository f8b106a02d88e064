"""What a run would be on an NVIDIA card, as far as a CPU can tell."""

import re

import jax
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params
from made_clips import FPS, as_rows, swaying, write_csv
from support import NEED_FILES

from surefoot.rl.algorithms import ALGORITHMS
from surefoot.rl.sharding import ShardedLearner
from surefoot.tasks.built_in import BUILT_IN
from surefoot.training.config import new_config
from surefoot.training.setup import engine_for, make_env, make_evaluator

ON_TERRAIN = ["Go1WalkStairs", "Go1WalkStairsBlind", "G1WalkStairs"]  # which mjx refuses
FOR_MJX = [task for task in BUILT_IN if task not in (*NEED_FILES, *ON_TERRAIN)]


def on_a_card(task, options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jax.default_backend", lambda: "gpu")
        return new_config(task, options)


def as_on_a_card(config):
    env = make_env(config, config.learner.worlds, config.learner.time_limit)
    part = ALGORITHMS[config.algo].learner(config.learner, env)
    return ShardedLearner(part, jax.devices()[:1])


def lowered_update(config):
    return traced_update(config).lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize(
    ("task", "algo"),
    [
        *(pytest.param(task, "ppo", marks=pytest.mark.slow) for task in FOR_MJX),
        ("Pendulum", "tqc"),
    ],
)
def test_an_update_on_mjx_is_one_cuda_program_that_never_calls_the_host(task, algo):
    config = on_a_card(task, {"algo": algo, "physics": "mjx"})
    text = lowered_update(config)
    assert config.learner.worlds >= 1024
    assert not re.findall(r"custom_call @\w*callback|stablehlo\.(?:send|infeed|outfeed)", text)
    assert "jax.buffer_donor" in text or "tf.aliasing_output" in text


@pytest.mark.slow
def test_so_is_that_of_a_robot_from_a_file(shared):
    robot = str(shared / "robots/unitree_go1/scene.xml")
    text = lowered_update(on_a_card("Walk", {"task.robot_file": robot, "physics": "mjx"}))
    assert not re.findall(r"custom_call @\w*callback", text)


@pytest.mark.slow
def test_so_is_that_of_a_clip(tmp_path):
    clip = {"task.clip_file": write_csv(tmp_path / "sway.csv", as_rows(swaying())), "task.fps": FPS}
    text = lowered_update(on_a_card("G1Track", clip | {"physics": "mjx"}))
    assert not re.findall(r"custom_call @\w*callback", text)


def primitives(jaxpr):
    """Those of a program, each with the names of the loops that it is in."""
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        yield (), equation
        for inner in jaxprs_in_params(equation.params):
            loop = (name,) if name in ("scan", "while") else ()
            yield from ((loop + loops, each) for loops, each in primitives(inner))


def traced_update(config):
    learner = as_on_a_card(config)
    state, number = learner.template(), np.float32(1)
    rest = type(state)(**vars(state) | {"agent": None})
    return learner._update.trace(rest, state.agent, number, number, learner._hyperparameters)


@pytest.mark.parametrize(
    "task", ["Fr3Reach", *(pytest.param(task, marks=pytest.mark.slow) for task in ON_TERRAIN)]
)
def test_on_warp_an_update_has_one_batch_size_and_no_loop_that_the_host_must_wait_for(task):
    config = new_config(task, {"physics": "warp", "precision": "high", "learner.worlds": 96})
    with jax.default_matmul_precision(config.precision):
        equations = list(primitives(traced_update(config).jaxpr.jaxpr))
    assert "while" not in {equation.primitive.name for _, equation in equations}
    calls = [(loops, each) for loops, each in equations if each.primitive.name == "ffi_call"]
    # The spare episodes' forward pass, and the substeps of the rollout's steps.
    assert [loops for loops, _ in calls] == [(), ("scan", "scan")]
    nv = config.task.model.nv
    assert all((96, nv) in {out.aval.shape for out in call.outvars} for _, call in calls)


def test_a_lower_precision_is_for_the_networks_alone():
    config = new_config("Pendulum", {"physics": "mjx"})
    env, key = make_env(config, 4), jax.random.key(0)

    def precisions(traced):
        products = (
            each for _, each in primitives(traced.jaxpr.jaxpr) if "precision" in each.params
        )
        return {product.params["precision"][0].name for product in products}

    with jax.default_matmul_precision("high"):
        step = jax.jit(lambda: env.step(env.reset(key)[0], np.zeros((4, 1), np.float32)))
        assert precisions(step.trace()) == {"HIGHEST"}
        assert precisions(traced_update(config)) == {"HIGH", "HIGHEST"}


@pytest.mark.parametrize(
    ("options", "engine", "in_background"),
    [
        ({"physics": "warp"}, "native", True),
        ({"physics": "warp", "evaluation.episodes": 1024}, "warp", False),
        ({"physics": "mjx"}, "mjx", False),
        ({}, "native", False),
    ],
)
def test_the_cpu_plays_a_gpus_evaluations_unless_they_are_wide(options, engine, in_background):
    evaluator = make_evaluator(new_config("Pendulum", options))
    assert (evaluator.env.engine.name, evaluator.in_background) == (engine, in_background)


def test_native_physics_feeds_a_learner_on_a_card_with_the_cpus_recipe():
    config = on_a_card("Pendulum", {"physics": "native"})
    assert config.learner == new_config("Pendulum", {}).learner
    learner = as_on_a_card(config)  # a callback cannot be lowered for a card that is not there
    _, metrics = learner.update(learner.init(0), np.float32(0), np.float32(1))
    assert metrics["ppo/kl"] > 0


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_a_card_makes_as_many_gradient_steps_from_more_worlds(algo):
    cpu, gpu = (make("Go1Walk", {"algo": algo}) for make in (new_config, on_a_card))
    factor = gpu.learner.worlds / cpu.learner.worlds
    assert factor >= 4
    assert gpu.steps // gpu.evaluation.every == cpu.steps // cpu.evaluation.every
    if algo == "ppo":
        assert gpu.learner.anneal_steps == gpu.steps == factor / 2 * cpu.steps
        assert gpu.learner.minibatches == 2 * cpu.learner.minibatches
    else:
        assert gpu.steps == factor * cpu.steps
        assert factor * gpu.learner.updates_per_step == cpu.learner.updates_per_step


def test_the_users_worlds_and_steps_stand():
    usual = new_config("Go1Walk", {})
    chosen = on_a_card("Go1Walk", {"learner.worlds": 3 * usual.learner.worlds})
    assert (chosen.learner.worlds, chosen.steps) == (3 * usual.learner.worlds, 3 * usual.steps)
    assert on_a_card("Go1Walk", {"steps": usual.steps}).learner == usual.learner


def test_on_a_card_auto_is_the_first_engine_that_can_run_the_task(monkeypatch):
    monkeypatch.setattr("surefoot.training.setup.best_engines", lambda: ("warp", "mjx", "native"))
    assert engine_for(new_config("Pendulum", {})) == "warp"
    assert engine_for(new_config("Pendulum", {"portable": True})) == "mjx"


@pytest.mark.parametrize("cores", [1, 2, 6, 16, 48, 256])
def test_a_cpus_worlds_follow_its_cores_at_no_cost_in_gradient_steps(cores, monkeypatch):
    usual = new_config("Go1Walk", {})
    monkeypatch.setattr("surefoot.core.machine.cores", lambda: cores)
    config = new_config("Go1Walk", {})

    def minibatch(learner):
        return learner.worlds * learner.horizon / learner.minibatches

    assert min(32 * cores, 4095) < config.learner.worlds <= max(64 * cores, usual.learner.worlds)
    assert (minibatch(config.learner), config.steps) == (minibatch(usual.learner), usual.steps)
    assert new_config("Go1Walk", {"learner.worlds": usual.learner.worlds}) == usual
