import msgspec
import numpy as np
import pytest

from trunkline.agent.privacy.redaction import HIDDEN
from trunkline.agent.transcript import Turn
from trunkline.common.errors import TrunklineError
from trunkline.gateway.records import call_record
from trunkline.media.audio import wav
from trunkline.sim.scenarios import steps
from trunkline.sim.scenarios.files.from_call import write_scenario
from trunkline.sim.scenarios.files.scenario_files import load


async def written(folder, *turns, **fields):
    about = {"id": "x", "caller": "a", "callee": "b", "agent": "c", "started_at": call_record.now()}
    record = call_record.Record(state="ended", turns=list(turns), **about, **fields)
    (folder / "x.json").write_bytes(msgspec.json.encode(record))
    await write_scenario(str(folder / "x.json"), folder / "s.yaml")
    return load(folder / "s.yaml").steps


async def test_a_transcript_becomes_steps_and_its_text_stays_text(tmp_path):
    greeting, said, cut_in, expected, silent, prompt, transfer = await written(
        tmp_path,
        Turn("agent", "Hi. Order 45 is on its way now.", 0, 2),
        Turn("caller", "no: order #4", 3, 4),
        Turn("agent", "We are", 5, 5.7, interrupted=True),
        Turn("caller", "0123#", 5.6, 7),
        Turn("agent", "Thanks.", 8, 9),
        Turn("agent", "Are you there?", 19, 20),
        dtmf="0123#",
        transfers=[call_record.TransferAttempt("billing", "sip:200@pbx", False, call_record.now())],
    )
    assert (greeting.phrases, said.text) == (("is on its way",), "no: order #4")
    assert (type(cut_in), cut_in.text, cut_in.interrupt_after_s) == (steps.PressStep, "0123#", 0.6)
    assert (expected.phrases, silent.length_s) == (("Thanks",), 10)
    assert (prompt.phrases, transfer.to) == (("Are you there",), "200")


async def test_a_callers_words_and_voice_are_for_their_owner_alone(tmp_path):
    wav.write(tmp_path / "x.wav", np.ones(24_000, np.int16), 8000)
    assert isinstance((await written(tmp_path, Turn("caller", "Hi.", 1, 2)))[0], steps.PlayStep)
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("s.yaml", "s")] == [0o600, 0o700]


async def test_a_secure_entry_must_be_filled_in_and_no_file_is_overwritten(tmp_path):
    with pytest.raises(TrunklineError, match="test digits in place of the secure entry"):
        await written(tmp_path, Turn("caller", HIDDEN, 1, 2))
    with pytest.raises(TrunklineError, match="exists already"):
        await written(tmp_path, Turn("caller", "Hi.", 1, 2))


@pytest.mark.parametrize(
    ("text", "phrase"),
    [("I\u2019m glad to help.", "I'm glad to help"), ("The 21st of next May.", "of next May")],
)
async def test_whole_words_are_expected(tmp_path, text, phrase):
    assert (await written(tmp_path, Turn("agent", text, 0, 2)))[0].phrases == (phrase,)


async def test_the_language_that_the_agent_spoke_most_is_kept(tmp_path):
    await written(
        tmp_path,
        Turn("agent", "Hello.", 0, 1, language="en"),
        Turn("caller", "Hei, når åpner dere?", 2, 3, language="nn"),
        Turn("agent", "Vi åpner klokken ni.", 4, 5, language="no"),  # which YAML takes for false
    )
    assert load(tmp_path / "s.yaml").language == "no"
    assert "add `voice:`" in (tmp_path / "s.yaml").read_text()


async def test_a_recording_that_is_cut_short_is_refused(tmp_path):
    wav.write(path := tmp_path / "x.wav", np.ones(24_000, np.int16), 8000)
    path.write_bytes(path.read_bytes()[:24_000])
    with pytest.raises(TrunklineError, match=r"x\.wav is cut short"):
        await written(tmp_path, Turn("caller", "Hi.", 1, 2))
    assert not (tmp_path / "s.yaml").exists()
