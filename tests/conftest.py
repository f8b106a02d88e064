import gc
import importlib.metadata
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from surefoot.core.files import cache_directory
from surefoot.guard.doctor import probe_program

REFERENCES = Path(os.environ.get("SUREFOOT_REFERENCES", Path(__file__).parents[2] / "shared"))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


# Tests spend most of their time compiling, and these halve it.
QUICK_COMPILER = ["--xla_backend_optimization_level=0", "--xla_cpu_parallel_codegen_split_count=1"]
if importlib.metadata.version("jaxlib").startswith("0.10."):
    QUICK_COMPILER.append("--xla_cpu_use_fusion_emitters=false")
else:
    QUICK_COMPILER.append("--xla_cpu_opt_preset=FAST_COMPILE")
os.environ.setdefault("XLA_FLAGS", " ".join(QUICK_COMPILER))

os.environ.setdefault("JAX_INCLUDE_FULL_TRACEBACKS_IN_LOCATIONS", "0")  # a tenth of the lowering

# The tests' processes share two cores, and BLAS's idle threads would spin on them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Tracing makes millions of objects, which the collector would walk again and again.
gc.set_threshold(100_000)

# The default number of worlds follows the cores, and tests expect the same on every machine.
os.environ.setdefault("SUREFOOT_CORES", "2")

# Warp's kernels take minutes to compile, and depend on nothing that a test does.
os.environ.setdefault("WARP_CACHE_PATH", os.fspath(cache_directory() / "warp"))

# A shell's background job ignores Ctrl-C, and so would the commands that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each file's tests in one process, where they share its runs and traced programs."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


def pytest_sessionfinish():
    gc.freeze()  # or pytest's last collections take ten seconds


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory, pytestconfig):
    """Keep tests away from the user's remembered remedies and compilation cache.

    All tests share one compilation cache, in .pytest_cache, so that no program compiles twice.
    """
    import jax

    programs = pytestconfig.cache.mkdir("xla")
    cache = tmp_path_factory.mktemp("cache")
    (cache / "xla").symlink_to(programs)
    jax.config.update("jax_compilation_cache_dir", str(programs))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SUREFOOT_CACHE_DIR", str(cache))
        yield


@pytest.fixture(scope="session")
def shared():
    """Reference material that is other people's work, and so lives outside the repository."""
    if not REFERENCES.is_dir():
        pytest.skip(
            f"the reference robots and logs are not at {REFERENCES}; set SUREFOOT_REFERENCES"
        )
    return REFERENCES


@pytest.fixture(scope="session")
def opengl():
    """The name of a back end on which MuJoCo's own renderer works."""
    for backend in ("cgl",) if sys.platform == "darwin" else ("osmesa", "egl"):
        command = [sys.executable, probe_program.__file__, "render"]
        environment = os.environ | {"MUJOCO_GL": backend}
        if not subprocess.run(command, env=environment, capture_output=True).returncode:
            return backend
    pytest.skip("OpenGL does not work here; on Debian, install libosmesa6")


@pytest.fixture(scope="session", autouse=True)
def no_downloads(tmp_path_factory):
    """Told where Menagerie is, nothing tries to fetch it."""
    with pytest.MonkeyPatch.context() as patch:
        robots = REFERENCES / "robots"
        patch.setenv(
            "MENAGERIE_ROOT", str(robots if robots.is_dir() else tmp_path_factory.mktemp("none"))
        )
        yield


@pytest.fixture(scope="session")
def playground():
    from surefoot.envs.adapters.brax.playground import import_playground

    return import_playground()


@pytest.fixture(scope="session")
def playground_with_robots(playground, shared):
    return playground


@pytest.fixture
def page():
    """A tab of headless Chromium."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on the PATH")
    # No name resolves, so that the browser's own services reach nobody.
    flags = [
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost",
        "--enable-unsafe-swiftshader",
    ]
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=flags)
        yield browser.new_page(viewport={"width": 1000, "height": 600})
        browser.close()
