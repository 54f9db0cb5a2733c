import re
import tomllib

import pytest

from tests.support.servers import ROOT
from trunkline.common.errors import TrunklineError
from trunkline.settings.formats.toml_file import TomlFile
from trunkline.settings.loading import load_settings

AWKWARD = """\
# [not.a] = "table
top = 1.5e3  # it's [
[ a . "b.c" ]
text = \"""
[decoy]
key = "quoted" \\\""" \\
end\"\"\"\"
literal = '''it's \\
key = 1'''''
'd e'."\\u00e9\\"" = 1979-05-27 07:32:00Z
list = [  # ]
  "]", ['#',
    2],
  { x = [
    1], y.z = "}" , empty = {} },
]
"" = { one = 1, two = { three = '' } }
[a]
key = "\\\\"
4 = true
[[rows]]
cell = []
"""


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (path := tmp_path / "app.toml").write_text(text)
        return path

    return saved


def locations(tree, location=()):
    yield location
    if isinstance(tree, dict | list):
        for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from locations(value, (*location, key))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_every_kind_of_key_has_its_line(saved, newline):
    file, table = TomlFile(saved(AWKWARD.replace("\n", newline)), "config"), ("a", "b.c")
    lines = {
        ("top",): 2,
        (*table, "missing"): 3,
        (*table, "key"): 3,
        (*table, "literal"): 8,
        (*table, "d e", 'é"'): 10,
        (*table, "list", 0): 12,
        (*table, "list", 1, 1): 13,
        (*table, "list", 2, "x", 0): 15,
        (*table, "list", 2, "y", "z"): 15,
        (*table, "", "two", "three"): 17,
        ("a", "key"): 19,
        ("a", "4"): 20,
        ("rows", 0, "cell"): 21,
        ("decoy",): None,
    }
    assert {location: file.line_of(location) for location in lines} == lines


def test_the_keys_found_are_those_that_tomllib_finds(saved):
    for path in [saved(AWKWARD.partition("[[")[0]), *ROOT.glob("examples/*/*.toml")]:
        file = TomlFile(path, "config")
        assert set(file._lines) == set(locations(file.tree)) - {()}


def test_hundreds_of_mistakes_get_their_lines_from_one_parse(saved, monkeypatch):
    intent = "[agents.a.intents.i{}]\nexamples = ['x']\nreply = 'y'\nhangup = true\n"
    parses, loads = [], tomllib.loads
    monkeypatch.setattr(tomllib, "loads", lambda text: parses.append(text) or loads(text))
    with pytest.raises(TrunklineError) as raised:
        load_settings(saved("".join(map(intent.format, range(300)))))
    assert re.findall(r"line (\d+)", str(raised.value)) == [str(n) for n in range(4, 1201, 4)]
    assert len(parses) == 1


NESTED = {
    "arrays": "a = " + "[" * 5000 + "]" * 5000,
    "inline tables": "a = " + "{a = " * 5000,
    "dotted keys": "a." * 5000 + "a = 1",
    "a table's name": "[" + "a." * 5000 + "a]",
    "extra_body": "voice.extra_body = " + "{a.b = [" * 22 + "1" + "]}" * 22,
}


@pytest.mark.parametrize("kind", NESTED)
def test_deep_nesting_is_refused_with_its_line(saved, kind):
    with pytest.raises(TrunklineError, match=r"toml, line 2: this is nested more than 64 levels"):
        load_settings(saved(f"\n{NESTED[kind]}"))


@pytest.mark.parametrize("depth", [65, 500, 50_000])
def test_deep_nesting_in_a_variable_is_refused(depth):
    variables = {"TRUNKLINE_VOICE_EXTRA_BODY": '{"a":' * depth + "1" + "}" * depth}
    with pytest.raises(TrunklineError, match=r"^TRUNKLINE_VOICE_EXTRA_BODY: .* than 64 levels"):
        load_settings(environ=variables)


def test_nesting_up_to_the_limit_is_taken(saved):
    llm = "[llm]\nurl = 'http://x'\nmodel = 'm'\n"
    assert load_settings(saved(f"{llm}extra_body{'.a' * 62} = 1")).llm.extra_body
    body = '{"a":' * 64 + "1" + "}" * 64
    assert load_settings(saved(llm), environ={"TRUNKLINE_LLM_EXTRA_BODY": body}).llm.extra_body


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = ['x'\n" * 100, "line 2: not valid TOML: unclosed array"),
        ("\n" + "word " * 100, "line 2: not valid TOML: expected '='"),
        ("\na = " + "1" * 5000, "line 2: a key or number is over 1000 characters"),
        ("#" * 10_000_001, "is over 10 MB"),
        ("[[agents]]\n" * 1000, r"line 1: agents: .{,100}$"),
    ],
    ids=["unclosed brackets", "prose", "a long number", "a large file", "a large value"],
)
def test_a_large_mistake_gets_a_short_message_with_its_cause(saved, text, message):
    with pytest.raises(TrunklineError, match=message):
        load_settings(saved(text))
