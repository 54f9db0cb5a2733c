"""Each case holds both in the index and for a live call, which is in none."""

from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.gateway.records.search.parts import call, stored
from trunkline.gateway.records.search import index, indexer
from trunkline.gateway.records.search.query import CallQuery


def finds(folder, record, **filters):
    query, archive = CallQuery(**filters), stored(folder, record)
    with mock.patch.object(indexer.Indexer, "ids_in", side_effect=AssertionError("not indexed")):
        indexed = archive.newest("~", 5, query) == [record]
    assert indexed == query.matcher()(record)
    return indexed


LONDON = [
    "+442079460123",
    "+44 (0)20 7946 0123",
    "+44 020 7946 0123",
    "0044-20-7946-0123",
    "011 44 20 7946 0123",
    " 442079460123",  # a plus that was not escaped in the address
    "020 7946 0123",
    "(020) 7946\u20110123",
    "\uff10\uff12\uff10\uff17\uff19\uff14\uff16\uff10\uff11\uff12\uff13",
    "sip:+442079460123@carrier.example:5060;user=phone",
    "SIP:%2B442079460123@other.example",
    "sips:02079460123;npdi@10.0.0.1",
    '"Ann" <sip:00442079460123@[::1]>;tag=1',
    "'+442079460123",  # as an export has it
    "+44 20 7946 0123 ext. 12",
    "[020] 7946.0123,",
    "0011 44 20 7946 0123",
    "callto:+442079460123",
    "tel:+44-20-7946-0123",
    "tel:7946-0123;phone-context=+44-20",
]


@pytest.mark.parametrize("written", LONDON)
def test_a_number_is_found_however_either_side_is_written(tmp_path, written):
    archive = stored(tmp_path, record := call(0, caller=written), call(1, callee=written))
    for asked in LONDON:
        assert archive.newest("~", 5, query := CallQuery(caller=asked)) == [record], asked
        assert query.matcher()(record)


PARTIES = [
    ("sip:+15551234567@h", "(555) 123-4567", True),
    ("sip:5551234567@h", "1-555-123-4567", True),
    ("sip:+79161234567@h", "8 916 123-45-67", True),
    ("sip:+390612345678@h", "06 1234 5678", True),
    ("sip:+441134960123@h", "0113 496 0123", True),  # not 011, and then Spain
    ("sip:01134960123@h", "+44 113 496 0123", True),
    ("sip:+911123456789@h", "011 2345 6789", True),
    ("sip:+441134960123@h", "0114 496 0123", False),
    ("sip:+4930123456@h", "030/123456", True),
    ("sip:+15551234567@h", "+41 555 123 4567", False),
    ("sip:+15551234567@h", "+15551234568", False),
    ("sip:+15551234567@h", "4567", False),
    ("sip:+15551234567@h", "1234567", False),
    ("sip:101@pbx", "101", True),
    ("sip:0101@pbx", "101", False),
    ("sip:Alice@a.example:5060", "alice", True),
    ("sip:alice@a.example:5060", "sip:alice@A.example", True),
    ("sip:alice@a.example", "sip:alice@b.example", False),
    ("sip:alice@a.example", "%", False),
    ("sip:0000000@h", "+0", False),
]


@pytest.mark.parametrize(("written", "asked", "same"), PARTIES)
def test_other_parties_are_told_apart(tmp_path, written, asked, same):
    assert finds(tmp_path, call(0, callee=written), callee=asked) == same


def test_the_asserted_number_is_the_callers_too(tmp_path):
    assert finds(tmp_path, call(0, asserted_from="+15551234567"), caller="555 123 4567")


WORDS = [
    ("I want a REFUND, now.", "now refund", True),
    ("I want a refund.", "hello refund", True),  # the agent's greeting
    ("I want a refund.", "refund please", False),
    ("I want a refund.", "fund", False),
    ("Un café à Besançon", "CAFE besancon", True),
    ("Un cafe", "cafe\u0301", True),
    ("Große Straße", "strasse", True),
    ("Søren z Łodzi", "soren lodzi", True),
    ("İstanbul", "istanbul", True),
    ("ΟΔΌΣ", "οδος", True),
    ("Mr O\u2019Brien", "o'brien", True),
    ("Mr O'Brien", "obrien", True),
    ("I dont know", "don\u2019t", True),
    ("à l'hôtel", "hotel", True),
    ("my e-mail", "email", True),
    ("my e mail", "e-mail", True),
    ("order 4 7 1 1", "4711", True),
    ("order 4711", "47 11", True),
    ("It is 4, 7, 1, 1.", "4711", True),
    ("order \u0664\u0667\u0661\u0661", "4711", True),
    ("call (555) 123-4567", "5551234567", True),
    ("call 5551234567", "(555) 123-4567", True),
    ("AT&T in the U.S.A.", "att usa", True),
    ("order 4711", "471", False),
    ("我想要退款。", "退款", True),
    ("我想要退款。", "款退", False),
    ("iPhoneを返品したい", "返品 iphone", True),
    ("환불을 원합니다", "환불", True),
    ("मुझे किताब चाहिए", "किताब", True),
    ("मुझे किताब चाहिए", "कताब", False),
    ("شُكْرًا", "شكرا", True),
    ("tea or coffee", "tea OR milk", False),
    ("tea not coffee", "tea NOT coffee", True),
    ("tea", '"tea', True),
    ("tea", "text:tea", False),
    ("tea", "te*", False),
    ("tea", "(tea) ^ -\0", True),
    ("tea", "*", False),
    ("tea", "agent:c", False),
    ("[secure entry]", "secure", False),
    ("It is ************4242.", "4242424242424242", False),
]


@pytest.mark.parametrize(("said", "asked", "found"), WORDS)
def test_words_are_found_as_people_type_them(tmp_path, said, asked, found):
    assert finds(tmp_path, call(0, said), q=asked) == found


@settings(deadline=None, derandomize=True, max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.text(min_size=1) | st.text("0014+(). -@:;<>%\u0663'a\u9000", min_size=1))
def test_any_text_is_safe_on_both_sides_and_finds_itself(tmp_path_factory, text):
    folder, record = tmp_path_factory.mktemp("any"), call(0, f"word {text}", caller=text)
    assert finds(folder, record, caller=text, q=f"word {text}")


def test_only_the_transcript_is_searched(tmp_path):
    record = call(0, dtmf="1234", variables={"name": "Ann"}, analysis={"summary": "Ann"})
    assert not finds(tmp_path, record, q="1234") and not finds(tmp_path, record, q="Ann")


@pytest.mark.parametrize("gap", ["", " "])
def test_the_longest_query_needs_each_of_its_words(tmp_path, monkeypatch, gap):
    monkeypatch.setattr(index, "_SAMPLE", 0)
    letters = [chr(0x4E00 + n) for n in range(200 // (1 + len(gap)))]
    record = call(0, gap.join(letters))
    assert finds(tmp_path, record, q=gap.join(letters), agent=record.agent)
    for place in (0, 1, 2, 4, 64, -1):
        (other := letters.copy())[place] = "\u9000"
        assert not finds(tmp_path, record, q=gap.join(other))
