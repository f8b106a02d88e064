"""Carries out the job in the file that the first argument names."""

import contextlib
import errno
import gc
import importlib
import os
import pickle
import signal
import sys
from pathlib import Path

from surefoot.core import fences, kept_modules, machine, messages
from surefoot.core.errors import Displaced, Overflow, Stopped, SurefootError


def main(job_file: Path, lifetime: contextlib.ExitStack) -> int:
    # Until there is work to save, Ctrl-C ends the process at once and without a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The native engine's callbacks need JAX's CPU device, also beside a GPU.
    if (platforms := os.environ.get("JAX_PLATFORMS")) and "cpu" not in platforms.split(","):
        os.environ["JAX_PLATFORMS"] += ",cpu"
    os.environ["JAX_ENABLE_X64"] = "0"  # checkpoints and exports are float32
    # A broken OpenGL can make `import mujoco` fail, and only a video's own process needs one.
    os.environ[messages.BACKEND_VARIABLE] = os.environ.get("MUJOCO_GL", "")
    os.environ["MUJOCO_GL"] = "disable"
    machine.keep_to_share()
    messages.send("phase", name="starting")
    # Imports make many objects and little garbage, so the collector is kept away from them.
    gc.disable()
    try:
        with job_file.open("rb") as file:
            sys.path += [folder for folder in pickle.load(file) if folder not in sys.path]
            if cluster := pickle.load(file):
                from surefoot.worker.joining import join

                join(cluster)
            run, tokens = pickle.load(file)
            fences.TOKENS.update(tokens)
            if run:  # before the task's class is loaded
                lifetime.enter_context(kept_modules.importing_copies(run))
            name, arguments = pickle.load(file)
        module, _, function = name.partition(".")
        job = getattr(importlib.import_module(f"surefoot.worker.{module}"), function)
        gc.freeze()
        gc.enable()
        result = job(**arguments)
    except Stopped:
        messages.send("stopped")
        return 1
    except Overflow as error:
        messages.send("need", fallback="larger-buffers", times=error.doublings)
        print(error, file=sys.stderr)
        return 1
    except SurefootError as error:
        return _refuse(str(error), error.exit_status)
    except OSError as error:
        try:
            if isinstance(error, FileNotFoundError) and error.filename:
                fences.require_own(Path(error.filename))
        except Displaced as cause:
            return _refuse(str(cause), cause.exit_status)
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS):
            raise
        return _refuse(
            f"Cannot write {error.filename or 'to the run directory'}: {error.strerror}. The last "
            "checkpoint is intact. Make room on that disk, then continue with `surefoot resume`.",
            1,
        )
    messages.send("done", result=result)
    return 0


def _refuse(message: str, exit_status: int) -> int:
    messages.send("refusal", message=message, exit_status=exit_status)
    return exit_status


if __name__ == "__main__":
    try:
        with contextlib.ExitStack() as stack:
            sys.exit(main(Path(sys.argv[1]), stack))
    except Exception:
        sys.stdout.flush()
        sys.excepthook(*sys.exc_info())
        sys.stderr.flush()
        os._exit(1)  # an orderly exit would wait for compiler threads, and for other hosts
