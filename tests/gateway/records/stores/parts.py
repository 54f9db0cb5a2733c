"""Recordings to store, and a look into the stores from outside."""

import io
import json
import random
import wave

from tests.gateway.records.search.parts import call
from trunkline.common.private_files import write_private
from trunkline.gateway.records.stores.recording_parts import PartName


def wav(frames, rate_hz=8000):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((2, 2, rate_hz, 0, "NONE", ""))
        writer.writeframes(frames)
    return file.getvalue()


def noise(seconds):
    return random.randbytes(round(8000 * seconds) * 4)


def record_audio(data, record, content, part=0, whole=True):
    path = data.dir / "calls" / record.id[:8] / str(PartName(record.id, part, whole))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return content


def recorded_call(data, hours=0, words="Hello.", **fields):
    made = call(hours, words, recorded=True, **fields)
    return made, record_audio(data, made, wav(noise(0.5)))


def rows(data):
    """The database's records, by id."""
    from tests.support.stores import sql

    found = sql(data.url, "SELECT id, record::text FROM trunkline_calls")
    return {call_id: json.loads(text) for call_id, text in found}


def spooled(data):
    return sorted(path.name for path in data.dir.glob("calls/*/*"))


def elsewhere(data, name="other"):
    """The same stores, for a gateway with a folder of its own."""
    return with_stores(data.model_copy(update={"dir": data.dir.with_name(name)}))


def with_stores(data):
    """Makes the folder as a gateway that began with the stores leaves it."""
    for kind in ("records", "recordings"):
        write_private(data.dir / f"earlier-{kind}", b"", sync=False)
    return data
