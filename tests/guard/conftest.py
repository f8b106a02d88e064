import pytest


@pytest.fixture(autouse=True)
def no_compiler_flags(monkeypatch):
    """The guard and the doctor would take the suite's for the user's."""
    monkeypatch.delenv("XLA_FLAGS")
