"""Which `extra_body` tables a config may have."""

import pytest

from trunkline.common.errors import TrunklineError
from trunkline.settings.loading import load_settings

OPENAI = 'engine = "openai"\nurl = "http://127.0.0.1:1/v1"\nmodel = "m"\n'


def load(folder, table, body, keys=OPENAI, **variables):
    (file := folder / "app.toml").write_text(f"[{table}]\n{keys}extra_body = {body}\n")
    return getattr(load_settings(file, environ=variables), table).extra_body


@pytest.mark.parametrize(
    ("table", "body", "complaint"),
    [
        ("voice", "{ voice = 'nova' }", "cannot set voice, since voice.name"),
        ("voice", "{ response_format = 'mp3' }", "must come as WAV"),
        ("voice", "{ a = { b = [2027-01-05] } }", r"line 5: voice.extra_body: a\.b is a date"),
        ("voice", "{ speed = nan }", "speed is nan, which JSON does not have"),
        ("voice", "'fast'", "must be a table"),
        ("recognizer", "{ at = 14:30:00 }", "at is a date or a time"),
        ("recognizer", "{ prompt = 'Acme' }", "cannot set prompt, since an agent's vocabulary"),
        ("recognizer", "{ response_format = 'srt' }", "as JSON"),
        ("recognizer", "{ stream = true }", "must come whole"),
    ],
)
def test_one_that_could_not_work_is_refused(tmp_path, table, body, complaint):
    with pytest.raises(TrunklineError, match=complaint):
        load(tmp_path, table, body)


@pytest.mark.parametrize("table", ["voice", "recognizer"])
def test_it_is_refused_with_another_engine_unless_the_model_is_turned_off(tmp_path, table):
    with pytest.raises(TrunklineError, match='extra_body needs engine = "openai"'):
        load(tmp_path, table, "{ a = 1 }", keys="")
    assert load(tmp_path, table, "{ a = 1 }", keys='engine = "none"\n')


def test_a_variable_gives_it_as_json(tmp_path):
    given = {"TRUNKLINE_RECOGNIZER_EXTRA_BODY": '{"response_format": "verbose_json"}'}
    assert load(tmp_path, "recognizer", "{}", **given) == {"response_format": "verbose_json"}
