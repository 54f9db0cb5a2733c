from types import SimpleNamespace

from trunkline.gateway.legs.base import Leg, Parties
from trunkline.gateway.media_pool.media_line import LineSpec
from trunkline.media import control


def test_the_media_process_learns_of_the_end_before_the_teardown_begins():
    leg, sent = Leg(Parties("a", "b"), LineSpec(8000)), []
    leg.line = SimpleNamespace(send=sent.append)
    leg.hang_up()
    assert sent == [control.HangUp()]
