import json

from trunkline.agent.transcript import Turn
from trunkline.gateway import events, records


def test_a_turn_is_told_once_it_can_no_longer_change_and_ids_do_not_depend_on_the_teller():
    at = records.now()
    record = records.Record(id="c", caller="a", callee="b", agent="x", started_at=at)
    story, told = events.Story(), []
    for turns in ([], ["Hi."], ["Hi.", "My order"], ["Hi.", "My order is late", "Sorry."]):
        record.turns = [Turn("agent", text) for text in turns]
        told += [json.loads(events.encode(event)) for event in story.news(record)]
    assert [event["data"]["turn"]["text"] for event in told[1:]] == ["Hi.", "My order is late"]
    record.state, record.end_reason = "ended", "caller_hangup"
    ids = [event["id"] for event in told] + [event.id for event in story.news(record)]
    assert ids == ["c-started", "c-turn-0", "c-turn-1", "c-turn-2", "c-ended"]
    assert not story.news(record)
    record.end_reason = records.LOST
    assert [event.id for event in events.Story().news(record)] == [*ids[:-1], "c-lost"]
