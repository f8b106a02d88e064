"""The teacher of a distillation: another run's best policy, fitted to this run's world."""

from pathlib import Path

import numpy as np

from surefoot.core.errors import InputError, require
from surefoot.core.files import Record
from surefoot.core.options import flatten, override
from surefoot.core.run_directory import RunDirectory
from surefoot.envs.env import TEACHER_GROUPS, Env, EnvSpec, TeacherInputs
from surefoot.mdp.task import KeptFile
from surefoot.rl.algorithms import ALGORITHMS
from surefoot.rl.algorithms.distillation import Teacher
from surefoot.rl.transfer import Interface
from surefoot.training import tensor_files
from surefoot.training.checkpoints import read_policy_file

_KEPT_NAME = "teacher.safetensors"
# These change what a teacher's inputs or actions mean, and not their sizes.
_MOTOR_OPTIONS = (
    "task.control_dt",
    *(f"task.motors.{n}" for n in ("kp", "kd", "max_kp", "max_kd")),
)
_SCAN_OPTIONS = tuple(f"task.ground.scan.{n}" for n in ("ahead", "behind", "aside", "spacing"))


class StoredTeacher:
    """Read from a run, or from the copy that a student's run keeps."""

    def __init__(self, place: str) -> None:
        self._path = path = Path(place).expanduser()
        is_kept = path.name == _KEPT_NAME
        self._file = path if is_kept else RunDirectory(path).best
        if not is_kept:
            RunDirectory(path).read_config()  # which says so if it is no run
        self._arrays, notes = (
            tensor_files.load(path) if is_kept else read_policy_file(RunDirectory(path))
        )
        require(
            "interface" in notes,
            f"{path} is from before Surefoot stored the names of a policy's inputs. Make a teacher "
            f"of it with: surefoot train TASK --init-from {path} --steps 1",
        )
        self._interface, self._options = Interface(**notes["interface"]), notes["options"]
        require(
            not any(name.startswith("pixel_normalizer") for name in self._arrays),
            f"The teacher {path} looks through cameras. Train one that sees the state.",
        )
        require(
            "network/output_bias" not in self._arrays,
            f"The teacher {path} has a learner.actor_network of its own, whose code a student's "
            "run cannot keep. Train one with Surefoot's networks.",
        )

    @property
    def inputs(self) -> TeacherInputs:
        groups = tuple(self._options["learner.actor_groups"])
        return TeacherInputs(groups, self._interface.actor, "mirror" in self._arrays)

    def as_kept(self) -> KeptFile:
        return KeptFile(_KEPT_NAME, self._file.read_bytes())

    def require_same_robot(self, env: Env, options: Record) -> None:
        """Its labels mean something only to the same motors and sensors. `options` are ours."""
        theirs, own = self._interface.actions, actions_of(env)
        names = [name for name in (*theirs, *own) if theirs.get(name) != own.get(name)]
        why = None
        if list(theirs) != list(own):
            why = f"it drives {_some(theirs)}, and this task drives {_some(own)}"
        elif self._interface.unit != env.actions.unit:
            why = f"its actions are in {self._interface.unit}, and these are in {env.actions.unit}"
        elif names:
            name = names[0]
            why = f"its action {name} has the offset and scale {theirs[name]}, not {own[name]}"
        alike = _MOTOR_OPTIONS + _SCAN_OPTIONS * ("height_scan" in self._interface.actor)
        for name in (name for name in alike if name in options and name in self._options):
            if not why and self._options[name] != options[name]:
                why = f"its {name} is {self._options[name]}, not {options[name]}"
        require(
            why is None,
            f"The teacher is for another robot or other actions: {why}. Name a run of this robot, "
            "with the same options for its motors, its steps and its sensors.",
        )

    def fitted_to(self, env: Env) -> Teacher:
        inputs, blank = self.inputs, ALGORITHMS[self._options["algo"]].config()
        stored = {
            name: self._options.get(f"learner.{name}", v) for name, v in flatten(blank).items()
        }
        size, actions = sum(inputs.terms.values()), env.spec.action_size
        mirror = np.eye(actions) if inputs.is_mirrored else None
        spec = EnvSpec({"actor": size}, actions, env.spec.episode_length, mirror)
        policy = tensor_files.fill(
            override(blank, stored)._blank_policy(spec), self._arrays, self._file
        )
        if TEACHER_GROUPS["actor"] in env.spec.observation_sizes:
            return Teacher(policy, {group: TEACHER_GROUPS[group] for group in policy.groups})
        # Another library's environment has only these two.
        for group, terms in env.term_sizes.items():
            if list(terms.values()) == list(inputs.terms.values()) and not inputs.is_mirrored:
                return Teacher(policy, {"actor": group})
        raise InputError(
            f"The teacher reads {_some(inputs.terms)}, {size} values, which this environment does "
            "not give. Name that observation in task.critic_key, or name another teacher."
        )


def actions_of(env: Env) -> Record:
    """Each action's offset and scale, as they are stored with the weights."""
    names, offsets, scales, _ = env.actions
    return dict(zip(names, np.c_[offsets, scales].astype(float).round(5).tolist(), strict=True))


def _some(names: Record) -> str:
    first, *others = names
    return f"{first} and {len(others)} more" if others else first
