"""Jobs about a robot's own file."""

import zlib
from pathlib import Path

from surefoot.core.errors import InputError, require
from surefoot.core.files import Record, write_atomically
from surefoot.core.options import override
from surefoot.core.run_directory import RunDirectory
from surefoot.deploy.check.controller import Controller
from surefoot.deploy.check.courses import try_crossing
from surefoot.deploy.check.rig import Rig
from surefoot.deploy.check.task_sensors import TaskSensors
from surefoot.deploy.check.trials import CONDITIONS, faults_of, try_under
from surefoot.mdp.collisions import add_body_collisions
from surefoot.mdp.terrain import Terrain
from surefoot.sim.robots.reading.inference import Findings
from surefoot.sim.robots.reading.opening import examine, open_robot, read_sheet
from surefoot.sim.robots.reading.reasons import reasons
from surefoot.sim.robots.reading.source import locate, naming, open_source, source_of
from surefoot.tasks.locomotion.any_robot import Walk
from surefoot.tasks.locomotion.walking import Walking
from surefoot.training.lookup import TaskLike, make_task
from surefoot.training.stored_config import open_config
from surefoot.viz import portrait
from surefoot.worker.runtime import notice, phase, use_compilation_cache, warn


def inspect(robot: str, out: Path) -> Record:
    use_compilation_cache()
    findings = examine(robot)
    stem = Path(robot.rpartition(":")[2]).stem.removesuffix("-sheet")
    if not robot.lower().endswith(".toml") and not _is_for(out / f"{stem}-sheet.toml", findings):
        stem = f"{stem}-{zlib.crc32(findings.sheet.source.encode()):08x}"  # many are called scene
    sheet, image = out / f"{stem}-sheet.toml", out / f"{stem}-standing.png"
    try:
        write_atomically(image, portrait.draw(findings.robot))
        if robot.lower().endswith(".toml"):
            sheet = Path(robot)
        elif not sheet.exists():
            write_atomically(sheet, findings.sheet.as_toml().encode())
        elif sheet.read_bytes() != findings.sheet.as_toml().encode():
            notice(f"{sheet} differs from this, and is left as it is. Delete it to get a new one.")
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}. Give another --out.") from None
    rows = reasons(findings)
    described = [dict(zip(("what", "found", "why"), row, strict=True)) for row in rows]
    return {"findings": described, "sheet": str(sheet), "image": str(image)}


def check(
    policy: Path,
    robot: str | None,
    task: TaskLike | None,
    episodes: int,
    terrain: str | None = None,
    height: float | None = None,
    directory: RunDirectory | None = None,
) -> list[Record]:
    """`directory` is the run, if there is one whose task may be loaded."""
    beside = RunDirectory(policy if policy.is_dir() else policy.parent)
    controller = Controller(beside.policy if policy.is_dir() else policy)
    is_trusted = bool(robot or directory)
    if robot is None and beside.robot.exists():
        robot = open_robot(str(beside.robot))[1] or None
        require(
            robot is None or locate(robot).exists(),
            f"The run's robot is no longer at {robot}. Say where it is, with --robot.",
        )
    own = None
    if directory and (robot is None or controller.other_sensors or terrain):
        own = open_config(directory, task)[1].task
    elif task is not None:
        own = make_task(task)
    if robot is None:
        require(isinstance(own, Walking), "Name the robot's file, with --robot.")
        notice("This is the model that it trained on. --robot FILE makes a better test.")

    def rig_on(tile: Terrain | None) -> Rig:
        if robot is None:
            assert isinstance(own, Walking)
            spec = own.robot.build()
            if tile:
                add_body_collisions(spec, own.robot)
            return Rig(source_of(spec), controller, is_original=False, terrain=tile)
        file = locate(read_sheet(robot).source)
        with naming(file):
            return Rig(open_source(file, is_trusted=is_trusted), controller, terrain=tile)

    if terrain:
        require(
            not controller.other_sensors,
            f"On terrain, `check` cannot read {' and '.join(controller.other_sensors)}. Use "
            "`surefoot eval`, with --task.ground.terrain.kinds.",
        )
        kinds = own.ground.terrain if isinstance(own, Walking) else Terrain()
        return [
            try_crossing(rig_on(tile), controller, episodes, lambda: phase("checking"))
            for tile in _tiles(kinds, terrain, height)
        ]
    rig = rig_on(None)
    sensors = _task_sensors(own, controller, episodes) if controller.other_sensors else None
    return [
        try_under(each, rig, controller, episodes, lambda: phase("checking"), sensors)
        for each in CONDITIONS
    ]


def warn_of_the_original(directory: RunDirectory, task: object) -> None:
    """Try the export briefly on the robot's own file, whose details training simplified."""
    if not (isinstance(task, Walk) and "robot_file" in task.declare_files()):
        return
    if not (source := open_robot(str(directory.robot))[1]):
        return
    try:
        controller = Controller(directory.policy)
        if controller.other_sensors:
            return
        rig = Rig(open_source(locate(source)), controller)
    except InputError as error:
        notice(f"The policy was not tried on {source}. {error}")
        return
    if faults := list(faults_of(rig, controller, lambda: phase("checking"))):
        warn(
            f"On the robot's own file, the policy {' and '.join(faults)}. If it does well in "
            "training, correct what `surefoot inspect` marks as guessed. "
            "`surefoot check` says more."
        )


def _tiles(terrain: Terrain, kind: str, height: float | None) -> list[Terrain]:
    """At that height, or else at four that go up to the hardest."""
    require(
        terrain.one_tile(kind).to_cross,
        f"There is nothing to cross on {kind}. Leave out --terrain, or name another kind.",
    )
    if height is not None:
        return [terrain.one_tile(kind, height)]
    hardest = terrain.kind(kind)[1].height
    return [terrain.one_tile(kind, share * hardest) for share in (0.25, 0.5, 0.75, 1)]


def _task_sensors(task: object, controller: Controller, episodes: int) -> TaskSensors:
    if not isinstance(task, Walking):
        raise InputError(
            f"Only the policy's task can read {' and '.join(controller.other_sensors)}. Name the "
            "run's directory, without --no-code, or pass the class as `task=`."
        )
    use_compilation_cache()
    on_a_floor = override(task, {"ground.roughness": 0, "ground.terrain.kinds": ()})
    return TaskSensors(on_a_floor, on_a_floor.body, controller.other_sensors, episodes)


def _is_for(sheet: Path, findings: Findings) -> bool:
    try:
        return not sheet.exists() or read_sheet(str(sheet)).source == findings.sheet.source
    except InputError:
        return False
