"""Finds a language's word lists."""

from trunkline.agent.text.words.english import ENGLISH
from trunkline.agent.text.words.french import FRENCH
from trunkline.agent.text.words.german import GERMAN
from trunkline.agent.text.words.italian import ITALIAN
from trunkline.agent.text.words.lists import WordLists
from trunkline.agent.text.words.portuguese import PORTUGUESE
from trunkline.agent.text.words.spanish import SPANISH
from trunkline.common.prose.languages import base_language

_LISTS = {each.language: each for each in (ENGLISH, SPANISH, FRENCH, GERMAN, ITALIAN, PORTUGUESE)}


def word_lists(language: str) -> WordLists:
    """Any other language gets the English ones, so punctuation, digits and length decide."""
    return _LISTS.get(base_language(language), ENGLISH)
