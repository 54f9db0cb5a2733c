"""What a variable may hold, which source wins, and what is filled in."""

from decimal import Decimal

import pytest

from tests.agent.test_directory import directory
from trunkline import Agent
from trunkline.agent.transcript import Turn
from trunkline.agent.variables import Variables
from trunkline.common.errors import TrunklineError
from trunkline.testing import FakeCall


@pytest.mark.parametrize(
    ("template", "filled"),
    [
        ("Hi {{name}}, {{ name }}.", "Hi Ann, Ann."),
        ("{name} {{nmae}} {{Name}} {{}} {{name} {{a.b}}", None),
        ('{"who": {"is": "{{name}}"}} {{{name}}}', '{"who": {"is": "Ann"}} {Ann}'),
        ("{{odd}}", r"{{name}} {x} \1 \g<0> %s"),
        ("{{left}}name}}", "{{name}}"),
        ("{{undeclared}}", None),
        ("{{año-2}}", "7"),
    ],
)
def test_only_declared_names_are_filled_and_only_once(template, filled):
    defaults = {"name": "Ann", "odd": r"{{name}} {x} \1 \g<0> %s", "left": "{{", "año-2": "7"}
    variables = Variables(defaults, {"undeclared": "x"})
    assert variables.for_speech(template) == variables.for_model(template) == (filled or template)
    assert variables.held_by(template) == bool(filled)


def test_a_tool_wins_over_the_request_and_that_over_the_lookup_and_the_default():
    variables = Variables(dict.fromkeys("abcd", "default"), dict.fromkeys("cd", "request"))
    variables.add_looked_up(dict.fromkeys("bcd", "lookup"))
    variables["d"] = "tool"
    assert variables == {"a": "default", "b": "lookup", "c": "request", "d": "tool"}
    del variables["d"]
    variables["c"] = None
    assert (variables["c"], variables["d"]) == ("default", "default")
    variables.clear()
    assert variables == dict.fromkeys("abcd", "default")


def test_a_tools_values_become_text_and_a_bad_one_changes_nothing():
    call = FakeCall(variables={"name": "Ann", "visits": 3})
    call.variables.update(vip=True, owes=Decimal("12.50"), note="a\0b\ud800")
    for name, value in (("name", ["Bob"]), ("name", "x" * 4001), ("first name", "Bob"), (1, "")):
        with pytest.raises(ValueError, match="variable"):
            call.variables[name] = value
    with pytest.raises(AttributeError):
        call.variables = {}
    texts = {"name": "Ann", "visits": "3", "vip": "true", "owes": "12.50", "note": "a b\ufffd"}
    assert call.variables == texts
    assert Agent(variables={"id": None}).variables == {"id": ""}


def test_the_configs_defaults_join_the_python_agents(tmp_path):
    source = "from trunkline import Agent\nagent = Agent(variables={'a': 1, 'b': 2})"
    config = "[agents.x]\npython = 'own.py:agent'\nvariables = { b = false, c = 2027-01-05 }"
    found = directory(tmp_path, config, own=source).find("x")
    assert found.variables == {"a": "1", "b": "false", "c": "2027-01-05"}


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ("variables = { a = [1] }", "line 2: agents.x.variables: the variable a must be text"),
        ("variables = { 'a b' = '' }", "'a b' cannot be a variable's name"),
        ("lookup = { url = 'crm.example' }", "lookup.url: this must be a URL"),
        ("lookup = { url = 'http://a:b@crm.example' }", "token_env"),
        ("lookup = { url = 'http://crm.example/{caller}' }", "nothing is filled into this URL"),
        ("lookup = { url = 'http://crm.example', timeout_s = 11 }", "timeout_s"),
        ("lookup = { url = 'http://crm.example', token = 'T' }", "Did you mean 'token_env'"),
        ("lookup = { url = 'http://crm.example', token_env = 'UNSET' }", "UNSET is not set"),
    ],
)
def test_a_mistake_in_the_config_stops_the_start(tmp_path, keys, error):
    with pytest.raises(TrunklineError, match=error):
        directory(tmp_path, f"[agents.x]\n{keys}")


def test_an_undeclared_name_is_warned_of_at_start_up(tmp_path, caplog):
    config = """
        [agents.x]
        variables = { name = "there" }
        greeting = "Hello {{nmae}}, {{name}}."
        phrases.fillers = ["Wait, {{title}}."]
        intents.a = { examples = ["1"], reply = "{status} for {{name}}" }
    """
    directory(tmp_path, config)
    missing = "which is not in the agent's variables."
    assert caplog.messages == [
        f"agents.x.greeting has {{{{nmae}}}}, {missing} Did you mean {{{{name}}}}?",
        f"agents.x.phrases.fillers has {{{{title}}}}, {missing} Give it a default there.",
    ]


def test_what_a_visitor_sees_masked_does_not_depend_on_a_variable_that_no_text_names():
    """Or they could guess a card's digits a few at a time, and see which guesses are starred."""
    variables = Variables({"card": ""}, {"card": "4556737586899855", "start": "45567375"})
    assert variables.for_record() == {"card": "************9855", "start": "********"}
    guesses = [Turn("caller", "Is it 45567, or 45568?")]
    assert variables.redactor.cards.for_record(guesses, None) == guesses
