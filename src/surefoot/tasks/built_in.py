"""The tasks that can be named without a file."""

from surefoot.mdp import Task
from surefoot.tasks.classic.cartpole import CartpoleBalance, CartpoleBalancePixels, CartpoleSwingup
from surefoot.tasks.classic.pendulum import Pendulum
from surefoot.tasks.locomotion.any_robot import G1Walk, Go2Walk, Walk
from surefoot.tasks.locomotion.g1_stairs import G1WalkStairs
from surefoot.tasks.locomotion.getting_up import Go1GetUp
from surefoot.tasks.locomotion.go1 import Go1Walk, Go1WalkRough
from surefoot.tasks.locomotion.stairs import Go1WalkStairs, Go1WalkStairsBlind
from surefoot.tasks.manipulation.any_arm import PandaPick, PandaPickPixels, Pick, So101Pick
from surefoot.tasks.manipulation.reach import Fr3Reach, Fr3ReachPixels
from surefoot.tasks.ports.go1_joystick.task import Go1JoystickFlatTerrain
from surefoot.tasks.tracking.any_robot import G1Track, Track

_TASKS: tuple[type[Task], ...] = (
    *(Go1Walk, Go1WalkRough, Go2Walk, G1Walk, Walk, Go1JoystickFlatTerrain),
    *(Go1WalkStairs, Go1WalkStairsBlind, G1WalkStairs, Go1GetUp, G1Track, Track),
    *(PandaPick, PandaPickPixels, So101Pick, Pick),
    *(CartpoleBalance, CartpoleSwingup, Fr3Reach, CartpoleBalancePixels, Fr3ReachPixels, Pendulum),
)
BUILT_IN = {task.__name__: task for task in _TASKS}
