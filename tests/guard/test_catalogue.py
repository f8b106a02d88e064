import re
from pathlib import Path
from typing import get_args

import pytest

from surefoot.guard.catalogue import CONFIDENCE, FAILURES
from surefoot.guard.catalogue.records import Action, Fallback
from surefoot.guard.diagnosis import diagnose
from surefoot.guard.reading.signatures import spellings

each_failure = pytest.mark.parametrize("failure", FAILURES.values(), ids=list(FAILURES))


def test_every_reference_kind_has_a_record(shared):
    kinds = re.findall(r"^### ([a-z0-9-]+)$", (shared / "failures.md").read_text(), re.MULTILINE)
    assert set(FAILURES) >= set(kinds)


def test_every_kind_that_training_records_has_a_record():
    files = (Path(__file__).parents[2] / "src/surefoot/training").glob("*.py")
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    kinds = set(re.findall(r'incident\(\s*(?:[\w.]+,\s*)?"([a-z-]+)"', source))
    assert "nan-task" in kinds
    assert kinds <= set(FAILURES)


@each_failure
def test_record_is_well_formed(failure):
    for account in (failure, *failure.cases):
        assert account.cause.endswith(".")
        assert ". " not in account.cause
        assert account.advice.count("`") % 2 == 0
        assert account.confidence in CONFIDENCE
    assert set(failure.explains) <= set(FAILURES)
    for remedy in failure.remedies:
        assert remedy.evidence in CONFIDENCE
        assert remedy.action in (None, *get_args(Action))
        assert remedy.fallback in (None, *get_args(Fallback))
        assert remedy.action or remedy.fallback or remedy.xla_flags or remedy.environment
        assert not (remedy.needs_gpu and remedy.evidence == "reproduced")


@each_failure
def test_ladder_climbs_from_mild_to_drastic(failure):
    heights = {
        "retry": 0,
        "fewer-worlds": 2,
        "mjx-physics": 3,
        "portable": 3,
        "native-physics": 4,
        "cpu": 5,
    }
    climb = [heights.get(remedy.name, 1) for remedy in failure.remedies]
    assert climb == sorted(climb)


@pytest.mark.parametrize("kind", ["user-error", "benign", "unknown", "removed-jax-api"])
def test_what_a_restart_cannot_mend_has_no_remedy(kind):
    assert FAILURES[kind].remedies == ()


@each_failure
def test_no_kind_explains_itself_however_indirectly(failure):
    consequences = set(failure.explains)
    for _ in FAILURES:
        consequences |= {kind for each in consequences for kind in FAILURES[each].explains}
    assert failure.kind not in consequences


def test_no_signature_is_hidden_by_another_kinds():
    hidden = []
    for failure in FAILURES.values():
        for signature in failure.telltales:
            for spelling in spellings(signature):
                line = spelling.strip("^$").replace("#", "12").replace("*", "x")
                found = diagnose(line.replace("...", "\n")).kind
                hidden += [(line, found)] * (found != failure.kind)
    assert hidden == []
