from datetime import timedelta

import pytest

from gateway_worker.policy import gaps, retry_policy
from service_common.settings import claim_length, shortened
from service_common.waits import MOST_ATTEMPTS


def test_the_worker_backs_off_1_2_4_and_8_minutes_and_the_engine_counts_as_it_does():
    pauses = gaps(retry_policy(shortened("", 60)))
    assert pauses == [timedelta(minutes=minutes) for minutes in (1, 2, 4, 8)]
    assert len(pauses) + 1 == MOST_ATTEMPTS


@pytest.mark.parametrize("text", ["", " ", "soon", "0", "-1", "61", "nan", "inf", "1e999"])
def test_a_clock_can_only_be_shortened(text):
    assert shortened(text, 60) == timedelta(seconds=60)


def test_a_claim_is_never_under_two_seconds():
    assert shortened("0.5", 60) == timedelta(seconds=0.5)
    assert [claim_length(text).total_seconds() for text in ("0.5", "5", "")] == [2, 5, 30]
