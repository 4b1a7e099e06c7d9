import pytest

from benchmarks.accuracy.returns import ReturnOutcome, ReturnTrials, compute_rates
from rtl_plugin import load_embedder
from rtl_plugin.io.sequences import find_sequences


def test_recall_counts_returning_people_and_error_rate_counts_all():
    recalled = ReturnOutcome(was_tracked_before=True, has_own_id=True, has_other_id=False)
    renumbered = ReturnOutcome(was_tracked_before=True, has_own_id=False, has_other_id=False)
    misidentified = ReturnOutcome(was_tracked_before=False, has_own_id=False, has_other_id=True)
    rates = compute_rates([recalled, recalled, renumbered, misidentified])
    assert rates == pytest.approx({"recall": 200 / 3, "error_rate": 25, "person_count": 3})


def test_recall_depends_on_appearance(make_real_sequence):
    (sequence,) = find_sequences(make_real_sequence("PETS09-S2L1", frame_count=170), require_labels=True)
    trials = ReturnTrials(sequence)
    assert compute_rates(trials.run_trials(load_embedder()))["recall"] >= 60
    assert compute_rates(trials.run_trials(None))["recall"] <= 20
