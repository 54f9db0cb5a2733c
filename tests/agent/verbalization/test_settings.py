import pydantic
import pytest

from trunkline.settings.agents import AgentSettings


@pytest.mark.parametrize(
    ("typed", "tag"), [("en_GB", "en-GB"), ("EN-gb", "en-GB"), ("es-419", "es-419"), ("de", "de")]
)
def test_a_language_may_have_a_region_which_models_are_not_given(typed, tag):
    settings = AgentSettings(language=typed)
    assert (settings.language, settings.base_language) == (tag, tag[:2])


@pytest.mark.parametrize("typed", ["", "English", "en-", "en-GB-x"])
def test_what_is_not_a_language_is_refused(typed):
    with pytest.raises(pydantic.ValidationError, match="such as en, de or en-GB"):
        AgentSettings(language=typed)


@pytest.mark.parametrize("entries", [{"": "a"}, {"Acme": " "}])
def test_a_pronunciation_needs_words(entries):
    with pytest.raises(pydantic.ValidationError, match="a word on each side"):
        AgentSettings(pronounce=entries)
