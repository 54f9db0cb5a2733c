import json

from trunkline.agent.transcript import Turn
from trunkline.gateway.records import call_events, call_record


def test_a_turn_is_emitted_once_it_can_no_longer_change_and_ids_do_not_depend_on_the_gateway():
    at = call_record.now()
    record = call_record.Record(id="c", caller="a", callee="b", agent="x", started_at=at)
    tracker, told = call_events.EventTracker(), []
    for turns in ([], ["Hi."], ["Hi.", "My order"], ["Hi.", "My order is late", "Sorry."]):
        record.turns = [Turn("agent", text) for text in turns]
        told += [json.loads(call_events.encode(event)) for event in tracker.new_events(record)]
    assert [event["data"]["turn"]["text"] for event in told[1:]] == ["Hi.", "My order is late"]
    record.state, record.end_reason = "ended", "caller_hangup"
    ids = [event["id"] for event in told] + [event.id for event in tracker.new_events(record)]
    assert ids == ["c-started", "c-turn-0", "c-turn-1", "c-turn-2", "c-ended"]
    assert not tracker.new_events(record)
    record.end_reason = call_record.LOST
    assert [event.id for event in call_events.EventTracker().new_events(record)] == [
        *ids[:-1],
        "c-lost",
    ]


def test_a_turn_waits_while_it_may_hold_the_start_of_a_card():
    at, tracker = call_record.now(), call_events.EventTracker(started=True)
    record = call_record.Record(id="c", caller="a", callee="b", agent="x", started_at=at)
    for provisional, numbers in [(True, [0]), (False, [1, 2])]:
        record.turns = [Turn("agent", "Hi."), *[Turn("caller", "4", provisional=provisional)] * 3]
        assert [event.number for event in tracker.new_events(record)] == numbers
