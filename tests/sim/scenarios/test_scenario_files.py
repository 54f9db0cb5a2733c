import dataclasses
import re

import numpy as np
import pytest
import soundfile

from tests.support.servers import ROOT
from tests.support.signals import tone
from trunkline.common.errors import TrunklineError
from trunkline.sim.phones.impairments import PRESETS
from trunkline.sim.scenarios import steps
from trunkline.sim.scenarios.files.document import ScenarioError
from trunkline.sim.scenarios.files.scenario_files import load, load_all

CLEAN = """\
name: Café
line:
    preset: mobile
    loss: 5%
steps:
    -   say: "yes"
        voice: cori
    -   press: "0123"
        interrupt_after: 500ms
    -   expect: "no"
        within: 2s
    -   expect_hang_up
"""


@pytest.fixture
def loaded(tmp_path):
    def loaded(text):
        (path := tmp_path / "s.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load(path)

    return loaded


def test_a_scenario_has_what_its_file_says(loaded):
    scenario = loaded(CLEAN)
    assert scenario.name == "Café"
    assert scenario.line == dataclasses.replace(PRESETS["mobile"], loss=0.05)
    assert scenario.steps == (
        steps.SayStep(line=6, text="yes", voice="en_GB-cori-high"),
        steps.PressStep(line=8, text="0123", interrupt_after_s=0.5),
        steps.Expect(line=10, phrases=("no",), within_s=2),
        steps.ExpectHangUp(line=12),
    )


def test_a_scenarios_language_may_have_a_region_which_is_left_off(loaded):
    assert loaded(f"language: pt_BR\n{CLEAN}").language == "pt"
    with pytest.raises(ScenarioError, match="such as en, de or en-GB"):
        loaded(f"language: Portuguese\n{CLEAN}")


SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "tabs that do not indent": CLEAN.replace(": ", ":\t") + "\t\n\t# the end\n",
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "unquoted": CLEAN.replace('"', ""),
    "bare seconds": CLEAN.replace("500ms", "0.5").replace("2s", "2"),
    "spaced units": CLEAN.replace("500ms", "500 MS").replace("2s", "2 seconds").replace("%", " %"),
    "a share": CLEAN.replace("5%", "0.05"),
    "capitals and hyphens": CLEAN.replace("say", "Say").replace("t_after", "t-after"),
    "a yes": CLEAN.replace("expect_hang_up", "expect_hang_up: yes"),
    "comments": CLEAN.replace("cori", "cori  # British"),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them_give_the_same_scenario(loaded, form):
    assert loaded(SAVED[form]) == loaded(CLEAN)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_in_utf_16_is_refused_with_the_mend(loaded, encoding):
    with pytest.raises(TrunklineError, match=r"s\.yaml.*Save the file as UTF-8"):
        loaded(CLEAN.encode(encoding))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "the file is empty"),
        ("```yaml\n- hang_up\n```", 1, "Remove any ``` lines"),
        pytest.param("- hang_up\n- " + "[" * 2000, 2, "more than 64 levels", id="nested lists"),
        pytest.param("\n" + "{a: " * 2000, 2, "more than 64 levels", id="nested tables"),
        pytest.param("\n" + "- " * 2000, 2, "more than 64 levels", id="nested dashes"),
        ("steps: &all [*all]", 1, "this must be text"),
        ("name: x", 1, "'steps' is required"),
        ("steps:\n  - sey: hi", 2, "Did you mean 'say'?"),
        ("steps:\n  - say:hi", 2, "Put a space after the colon"),
        ("- say: hi\n  expect: x", 2, "a new step starts with '- '"),
        ("- say: hi\n  say: ho", 2, "say is given twice"),
        ("- expect: x\n- within: 1s", 2, "within belongs under a step"),
        ("- say: hi\n  within: 1s", 2, "does not go with say"),
        ("- say: hi\n- say: order #4521", 2, "starts a comment"),
        ("- say: hi\n- press: #", 2, "starts a comment"),
        ("- say: hi\n- press: 12 #", 2, "starts a comment"),
        ("- say: hi\n- press: *1", 2, "starts with * in quotes"),
        ("- say: hi\n- say: Note: this", 2, "has a colon in quotes"),
        ('- say: hi\n- say: "open\n- hang_up', 2, "Check the quotes"),
        ("- say: hi\n- press: 12x", 2, "is not keys"),
        ("- expect: x\n  within: 500", 2, "Write 500ms or 500s"),
        ("- say: hi\n- pause: 0,5", 2, "is not a length of time"),
        ("- say: hi\n- expect: a |", 2, "has no words"),
        ("- say: hi\n- play: none.wav", 2, "none.wav: No such file"),
        ("- say: hi\n- expect_silence: 1s", 2, "must follow a step that has interrupt_after"),
        ("- hang_up\n- say: hi", 2, "nothing can follow"),
        ("- expect_ending: transferred\n- judge: Yes.\n- expect: hi", 3, "nothing can follow"),
        ("- expect_ending: transfered", 1, "Did you mean 'transferred'"),
        ("- expect_not:", 1, "needs a value"),
        ("- expect_not: discount, refund", 1, "write several phrases as"),
        ("- expect_not: discount;refund", 1, "write several phrases as"),
        ("- expect_heard: hi", 1, "must follow something that the caller says"),
        ("- expect: hi\n  answer_within: 1s", 1, "must follow something that the caller says"),
        ("- expect_tool: find(1)", 1, "under 'with:'"),
        ("- expect_tool: {find: {n: 1}}", 1, "under 'with:'"),
        ("- expect_tool: find\n  with: 1", 2, "names and values"),
        ("- expect_tool: find\n  with: {n:1}", 2, "space after the colon"),
        ("- expect_tool: find\n  with: {n: 1, n: 2}", 2, "given twice"),
        ("- expect_tool: find\n  with: &a {n: *a}", 2, "holds itself"),
        ("- expect_analysis: {}", 1, "names and values"),
        ("- expect_analysis:\n    resolved:", 2, "needs a value"),
        ("from: a>;b\nsteps: [hang_up]", 1, "not a number or a SIP user"),
        ("headers: {Via: x}\nsteps: [hang_up]", 1, "an X- header"),
        ("variables: {a b: c}\nsteps: [hang_up]", 1, "cannot be a variable's name"),
        ("- say: hi\n- expect_hang_up: no", 2, "takes no value"),
        ("- say: hi\n- expect_transfer: no", 2, "Remove the step"),
        ("- say: hi\n- expect: !sorry", 2, "starts with !"),
        ("- say: Bye\n    - expect_hang_up", 1, "indented too far"),
        ("line:\n\tloss: 5%\n  burst: 2", 2, "Indent with spaces"),
        ("- say: hi\n-\tsay: ho", 2, "Indent with spaces"),
        ("- say: hi\n  voice: bob", 2, "is not john, linda, cori"),
        ("steps: [hang_up]\nline: mobil", 2, "Did you mean 'mobile'?"),
        ("steps: [hang_up]\nline: {loss: 5}", 2, "write 5%"),
        ("steps: [hang_up]\nline: {jitter: 40}", 2, "as in 40ms"),
        ("steps: [hang_up]\nline: {echo: 15dB}", 2, "from -96dB to 0dB"),
        ("- say: hi\n- say: \x01", 2, "control character"),
    ],
)
def test_a_mistake_is_named_with_its_file_line_and_cause(loaded, text, line, cause):
    with pytest.raises(ScenarioError, match=rf"s\.yaml, line {line}: .*{re.escape(cause)}"):
        loaded(text)


@pytest.mark.parametrize(
    ("name", "rate_hz", "channels", "subtype"),
    [
        ("a.wav", 8000, 1, "ULAW"),
        ("a.wav", 11025, 1, "PCM_U8"),
        ("é b.WAV", 96000, 6, "PCM_32"),
        ("a.mp3", 44100, 2, None),
        ("a.flac", 22050, 2, "PCM_24"),
    ],
)
def test_any_common_audio_file_plays_the_same(loaded, tmp_path, name, rate_hz, channels, subtype):
    sound = tone(440, 1, rate_hz)
    soundfile.write(tmp_path / name, np.stack([sound] * channels, 1), rate_hz, subtype)
    pcm = loaded(f"- play: {name}").steps[0].pcm / 32768
    assert len(pcm) == 8000 and np.abs(np.fft.rfft(pcm)).argmax() == 440
    assert pcm.std() == pytest.approx(sound.std(), rel=0.06)


def test_a_folder_is_searched_and_every_bad_file_is_named(tmp_path):
    assert len(load_all([ROOT / "config" / "scenarios"])) >= 10
    with pytest.raises(ScenarioError, match="There is no"):
        load_all([tmp_path])
    (tmp_path / "deep").mkdir()
    for name in ("a.yaml", "deep/b.YML", "._a.yaml"):
        (tmp_path / name).write_text("- nonsense")
    with pytest.raises(ScenarioError, match=r"^\S+/a\.yaml, line 1.*\n\S+/b\.YML, line 1.*$"):
        load_all([tmp_path])


def test_a_voice_may_name_one_of_a_piper_models_speakers(loaded):
    scenario = loaded(CLEAN.replace("voice: cori", "voice: en_GB-vctk-medium:p239"))
    assert scenario.steps[0].voice == "en_GB-vctk-medium:p239"
