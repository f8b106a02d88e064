"""A pale copy of a robot in another pose, which touches nothing."""

import mujoco
import numpy as np

GHOST_RGBA = (0.55, 0.85, 1.0, 1.0)
_HIDDEN_GROUPS = 3  # and above, as in MuJoCo's viewers


class Ghost:
    """Has the visible primitive shapes of the model's first tree that moves."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model, self._data = model, mujoco.MjData(model)
        self._geoms = np.flatnonzero(
            (model.body_rootid[model.geom_bodyid] == model.body_rootid[model.jnt_bodyid[0]])
            & (model.geom_group < _HIDDEN_GROUPS)
            & (model.geom_dataid < 0)
        )
        self.types, self.sizes = model.geom_type[self._geoms], model.geom_size[self._geoms]

    def placed(self, qpos: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its shapes' positions, and their rotation matrices as rows of nine."""
        self._data.qpos[: len(qpos)] = qpos
        mujoco.mj_kinematics(self._model, self._data)
        return self._data.geom_xpos[self._geoms], self._data.geom_xmat[self._geoms]
