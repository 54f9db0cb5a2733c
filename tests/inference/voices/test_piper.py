"""In a worker's process, because what is tested for here is a crash."""

import numpy as np

from tests.support import servers
from trunkline.gateway.lease import Lease
from trunkline.gateway.worker_link import link_to
from trunkline.sim.speech import CallerSpeech

ODD = ["Order a\0b is late.", "é." * 55, "a." * 99, "a. " * 70, "é" * 100, "9" * 44, "😀 a" * 9]


async def test_odd_text_is_spoken_and_a_seeded_request_repeats(tmp_path):
    with servers.worker(tmp_path, env={"TRUNKLINE_RECOGNIZER_ENGINE": "none"}) as worker:
        async with link_to(worker.url) as link:
            lease = await Lease.on(link)
            for text in ODD:
                with lease.speak(text, 8000, 2**30, 0) as stream:
                    assert b"".join([pcm async for pcm in stream]), text
            say = CallerSpeech(lease).say
            assert np.array_equal(await say("Hello there."), await say("Hello there."))
