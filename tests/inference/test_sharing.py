"""How callers and HTTP requests share a worker."""

from trunkline.contracts import wire
from trunkline.inference.engine import Engine
from trunkline.inference.listener import Listener
from trunkline.inference.local_client import LocalClient
from trunkline.inference.recognizers.replay import ReplayRecognizer
from trunkline.inference.scheduler import Scheduler
from trunkline.inference.services import Services
from trunkline.inference.voices.replay import ReplayVoice


def test_callers_are_recognised_in_batches_before_a_file_and_never_with_it():
    recognizer, batches = ReplayRecognizer(), []
    recognizer.max_batch = 2
    listener = Listener(recognizer, lambda: None)

    def peer(frame):
        batches.append([message.stream for message in wire.decode_for_gateway(frame)])
        if 0 in batches[-1]:
            listener.stop()

    for stream, due_s in enumerate([60, 0, 0, 0, 0]):
        listener.submit(peer, wire.Transcribe(stream, 0, b"", due_s))
    listener.withdraw(peer, wire.Cancel(2))
    listener.run()
    assert batches == [[1, 3], [4], [0]]


async def test_http_requests_leave_half_of_the_room_while_a_gateway_is_connected():
    voice = ReplayVoice()
    engine = Engine(voice, Scheduler(voice))
    services = Services(wire.Welcome(wire.VERSION, "w", frozenset(), {}, 8), engine, None)
    services.gateways = 1
    assert [LocalClient(services).open() for _ in range(3)] == [True, True, False]
    services.gateways = 0
    assert [LocalClient(services).open() for _ in range(3)] == [True, True, False]
    assert services.load == 8
