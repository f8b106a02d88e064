"""Every benchmark, in the order in which they run."""

from benchmarks.gpu import on_a_cpu
from benchmarks.manual import development, extras, pages, pictures
from benchmarks.playground import agreement, coverage, joystick, scores
from benchmarks.policies import (
    cartpole,
    deploying,
    fine_tuning,
    own_robots,
    picking,
    pixels,
    reaching,
    stairs,
    tracking,
    walking,
)
from benchmarks.reliability import (
    breakage,
    broken_installs,
    explain,
    guard_overhead,
    long_run,
    signals,
    study,
)
from benchmarks.speed import (
    growth,
    pendulum,
    rendering,
    replay_saving,
    throughput,
    time_to_walk,
    tuning,
)

BENCHMARKS = {
    each.name: each
    for each in (
        time_to_walk.time_to_walk,
        throughput.beside_playground,
        growth.more_worlds,
        rendering.rendering,
        pendulum.same_settings,
        pendulum.race_with_sbx,
        tuning.beside_rl_zoo,
        replay_saving.replay_saving,
        walking.walking,
        own_robots.own_robots,
        own_robots.menagerie,
        stairs.stairs,
        stairs.getting_up,
        tracking.tracking,
        picking.picking,
        deploying.deploying,
        fine_tuning.fine_tuning,
        cartpole.cartpole,
        reaching.reaching,
        pixels.pixels,
        joystick.joystick,
        scores.scores,
        coverage.coverage,
        coverage.beside_mjx,
        agreement.agreement,
        signals.signals,
        study.study_under_fire,
        guard_overhead.guard_overhead,
        explain.explain_accuracy,
        explain.explain_speed,
        breakage.broken_peers,
        breakage.jax_releases,
        broken_installs.doctor_and_bisect,
        long_run.long_run,
        on_a_cpu.on_a_cpu,
        pages.pages,
        extras.extras,
        pictures.pictures,
        development.development,
    )
}
