import pytest

from trunkline.inference.recognizers import loader
from trunkline.inference.recognizers.whisper import ct2
from trunkline.settings.loading import load_settings


@pytest.mark.parametrize(
    ("tag", "model", "language"),
    [("en-GB", loader.ENGLISH_MODEL, "en"), ("pt-BR", loader.MULTILINGUAL_MODEL, "pt")],
)
def test_the_model_is_chosen_by_the_language_without_its_region(
    tag, model, language, tmp_path, monkeypatch
):
    monkeypatch.setattr(ct2, "Ct2Whisper", lambda name, languages: (name, languages))
    (config := tmp_path / "region.toml").write_text(f'agents.a.language = "{tag}"')
    name, languages = loader._load_model(load_settings(config))
    assert (name, languages["agents.a.language"]) == (model, language)
