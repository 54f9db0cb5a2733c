"""An agent's `languages` and `translations`, from the file to what a worker is asked to load."""

import pytest

from trunkline import Agent
from trunkline.agent.directory import AgentDirectory
from trunkline.common.errors import TrunklineError
from trunkline.gateway.workers.needs import Needs
from trunkline.inference.recognizers import loader
from trunkline.inference.voices import speakers
from trunkline.settings.agents import AgentSettings, PhraseSettings
from trunkline.settings.loading import load_settings

SUPPORT_LINE = """
[agents.support]
instructions = "You answer for Acme. The caller is {{name}}."
greeting = "Hello {{name}}, how can I help?"
variables = { name = "there" }
lookup = { url = "https://crm.example/caller", token_env = "CRM_TOKEN" }
knowledge = "faq"
timezone = "America/Chicago"
languages = { en = "en_US-john-medium", es = "es_ES-davefx-medium" }

[agents.support.tools.order_status]
description = "Look up an order."
url = "https://shop.example/orders/{order_id}"
token_env = "SHOP_TOKEN"
parameters = { order_id = "The order's number." }
filler = "Let me check."

[agents.support.transfers.people]
to = "sip:queue@pbx.example"
hours = { mon-fri = "09:00-18:00", closed = ["2027-12-25"] }

[agents.support.analysis]
resolved = { type = "boolean", description = "Was the caller's problem solved?" }
topic = { choices = ["order", "return", "other"] }
"""
VOICES = "en_US-john-medium", "es_ES-davefx-medium"
BOTH = 'languages = { en = "a", es = "b" }\n'
PYTHON = 'python = "line.py:agent"\n'


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "line.toml").write_text(text)
        return load_settings(tmp_path / "line.toml", environ={})

    source = 'import trunkline\nagent = trunkline.Agent(languages={"en": "a", "es_mx": "b"})'
    (tmp_path / "line.py").write_text(source)
    return load


def test_a_whole_support_line_loads_and_asks_workers_for_both_languages(load):
    settings = load(SUPPORT_LINE)
    assert Needs.of(settings.agents["support"]).speakers == VOICES
    keys = "agents.support.languages.en", "agents.support.languages.es"
    assert speakers.named_speakers(settings) == dict(zip(keys, VOICES, strict=True))
    languages = {"recognizer.language": "en", keys[0]: "en", keys[1]: "es"}
    assert speakers.named_languages(settings) == loader._languages(settings) == languages


@pytest.mark.slow
def test_its_agent_is_built_once_it_has_an_llm(load, tmp_path, monkeypatch):
    (tmp_path / "faq").mkdir()
    (tmp_path / "faq/faq.md").write_text("# Can I return it?\nWithin 30 days.")
    monkeypatch.setenv("CRM_TOKEN", "crm-token")
    monkeypatch.setenv("SHOP_TOKEN", "shop-token")
    settings = load(SUPPORT_LINE + '[llm]\nurl = "http://127.0.0.1:8000/v1"\nmodel = "m"')
    agent = AgentDirectory(settings).personas["support"]
    assert agent.settings_in("es").speaker == VOICES[1]
    assert agent.filler_in("es", agent.tools["order_status"]) == "Un momento, por favor."


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ('languages = ["en", "es"]', "languages: this must be a table of each language's voice"),
        ('languages = { en = "a", sp = "b" }', "languages: no language has the code 'sp'"),
        ('languages = { spanish = "b" }', "'spanish' is not a language's code"),
        ('languages = { en = "a", en-GB = "b" }', "en is there twice"),
        ("languages = { es = true }", "es needs the name of a voice"),
        (BOTH + 'language = "es"', "Remove language"),
        (BOTH + 'voice = "c"', "Remove voice"),
        (BOTH + "duplex = true", "Remove languages"),
        (BOTH + 'translations.fr.greeting = "x"', "translations.fr needs 'fr' in languages"),
        (BOTH + 'translations.en.greeting = "x"', "after the first"),
        (BOTH + 'translations.es.phrases.mised = "x"', "Did you mean 'missed'"),
        (BOTH + 'translations.es-MX.greting = "x"', "Did you mean 'greeting'"),
        (BOTH + 'translations.es.intents.x.reply = "x"', "there is no intent 'x'"),
        (BOTH + 'translations.es.tool_fillers.x = "x"', "tool_fillers: the agent has no tool 'x'"),
        (BOTH + 'intents.x = { examples = ["1"], reply = "x" }', "translations.es.intents.x.reply"),
        (PYTHON + 'voice = "c"', "agents.a: languages gives each language its voice"),
        (PYTHON + 'translations.fr.greeting = "x"', "agents.a: translations.fr needs"),
    ],
)
def test_a_mistake_is_named_at_start_up(load, keys, error):
    with pytest.raises(TrunklineError, match=error):
        AgentDirectory(load(f"[agents.a]\n{keys}"))


@pytest.mark.parametrize(
    ("keys", "languages"),
    [
        ('translations.es.greeting = "Hola."\ntimezone = "UTC"', {"en": "a", "es-MX": "b"}),
        ('languages = { fr = "" }', {"fr": ""}),
        ('language = "de"', {}),
    ],
)
def test_a_python_agent_has_its_languages_unless_the_config_names_any(load, keys, languages):
    directory = AgentDirectory(load(f"[agents.a]\n{PYTHON}{keys}"))
    assert directory.personas["a"].settings.languages == languages


def test_a_python_agent_refuses_an_unknown_code():
    with pytest.raises(ValueError, match="no language has the code 'sp'"):
        Agent(languages={"sp": ""})


def test_the_authors_phrases_are_for_the_first_language_but_silence_is_for_all():
    phrases = {"missed": "Wie bitte?", "fillers": []}
    agent = AgentSettings(languages={"de": "", "fr": ""}, phrases=phrases, fallback="Nein.")
    german, french = agent.in_language("de"), agent.in_language("fr")
    assert (german.phrases.missed, german.fallback) == ("Wie bitte?", "Nein.")
    assert german.phrases.still_there == "Sind Sie noch da?"
    assert french.phrases.missed.startswith("Excusez-moi") and french.fallback != "Nein."
    assert german.phrases.fillers == french.phrases.fillers == []


def test_a_language_without_phrases_is_warned_of_and_does_not_ask_for_english(load, caplog):
    keys = 'languages = { en = "", nl = "" }\ntranslations.nl.fallback = "Wat zegt u?"'
    agent = AgentDirectory(load(f"[agents.a]\n{keys}")).personas["a"]
    assert "no phrases come in Dutch, so they are English. Set translations.nl" in caplog.text
    assert agent.settings_in("nl").phrases.other_language == "Wat zegt u?"


def test_a_briefing_cannot_be_left_without_words():
    """An empty summary would make a warm transfer bridge whatever answers."""
    with pytest.raises(ValueError, match="no_summary"):
        PhraseSettings(no_summary="")
