"""An exported file, opened for one core."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from surefoot.core.errors import InputError, require

_KNOWN_CONTRACT = 2


def open_policy(file: Path) -> tuple[onnxruntime.InferenceSession, dict[str, Any]]:
    """Its session and its metadata."""
    require(file.is_file(), f"There is no {file}. `surefoot export` writes one for a run.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # idle threads would spin between the steps
    try:
        session = onnxruntime.InferenceSession(str(file), options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise InputError(f"{file} is no ONNX file ({error}). Give a policy.onnx.") from None
    stored = session.get_modelmeta().custom_metadata_map
    try:
        metadata = {key: json.loads(value) for key, value in stored.items()}
        is_known = metadata["contract_version"] <= _KNOWN_CONTRACT
    except (KeyError, TypeError, ValueError) as error:
        raise lacks_metadata(file, error) from None
    require(is_known, f"{file} is from a later Surefoot. Upgrade to use it.")
    return session, metadata


def command_ranges(limits: list[float], ranges: list[list[float]] | None) -> np.ndarray:
    """A row of lows and one of highs. Older files have only the limits, of either sign."""
    return np.array(ranges or [[-limit, limit] for limit in limits], float).T


def lacks_metadata(file: Path, error: Exception) -> InputError:
    return InputError(f"{file} lacks metadata ({error}). Export it again.")
