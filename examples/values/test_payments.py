"""Tests the tool with a scripted caller, and with no gateway or model.

.venv/bin/python -m pip install pytest
cd examples/values && ../../.venv/bin/python -m pytest
"""

import asyncio
from unittest import mock

import payments
import pytest

from trunkline.testing import FakeCall

CARD = "4242424242424242"


@pytest.fixture
def charge():
    with mock.patch.object(payments, "charge") as charge:
        yield charge


def test_the_card_is_charged_and_kept_out_of_the_transcript(charge):
    call = FakeCall(["four five two one", "yes please", f"{CARD}#"])
    assert asyncio.run(payments.take_payment(call)) == "Paid, with the card ending in 4242."
    charge.assert_awaited_once_with(CARD, 40)
    assert call.transcript[-1] == ("caller", "[secure entry]")


def test_an_unknown_account_is_asked_for_again(charge):
    call = FakeCall(["9999#", "7788#", "no"])
    assert asyncio.run(payments.take_payment(call)) == "Nothing has been charged."
    assert call.said[-1] == "Pay $15 now?"
    charge.assert_not_awaited()


def test_a_short_card_number_is_not_charged(charge):
    call = FakeCall(["4521#", "yes", "4242#"])
    assert "did not get a whole card" in asyncio.run(payments.take_payment(call))
    charge.assert_not_awaited()
