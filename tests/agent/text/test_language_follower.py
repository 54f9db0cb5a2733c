import pytest

from trunkline.agent.text.language_follower import HeardLanguage, LanguageFollower, is_one_word

SENTENCE = {
    "en": "Where is my order?",
    "es": "¿Dónde está mi pedido?",
    "fr": "Où est ma commande ?",
}


def turn(code, text=None, chance=0.95):
    return text or SENTENCE[code], HeardLanguage(code, {code: chance} if chance else {})


@pytest.mark.parametrize(
    ("turns", "languages"),
    [
        ([turn("es"), turn("en")], "es-MX en"),
        ([turn("es", "Gracias."), turn("en"), turn("es", "Gracias.")], "en en en"),
        ([turn("es", "Buenos días."), turn("es", "Mi pedido.")], "en es-MX"),
        ([turn("es", chance=0.4), turn("en", "No.", 0), turn("es", chance=0.4)], "en en es-MX"),
        ([turn("es"), turn("en", "Thank you."), turn("es", "Sí.", 0)], "es-MX es-MX es-MX"),
        ([turn("es", "4 5 2 1, 9 9 0 3.")] * 2, "en en"),
        ([turn("es", "Hola."), turn("fr"), turn("es", "Hola."), turn("fr")], "en en en en"),
        ([turn("ja", "注文はどこですか")], "ja"),
        ([turn("ja", "はい")], "en"),
        ([("123#", HeardLanguage())], "en"),
    ],
)
def test_the_language_changes_for_a_clear_sentence_or_two_lesser_turns(turns, languages):
    follower = LanguageFollower(["en", "es-MX", "ja"])
    assert [follower.follow(*each) for each in turns] == languages.split()


def test_a_speculation_changes_nothing():
    follower = LanguageFollower(["en", "es"])
    assert follower.language_after(*turn("es")) == "es"
    assert follower.language_after(*turn("es", "Hola.")) == follower.follow(*turn("es", "Hola."))
    assert follower.language == "en" and follower.candidates == ("en", "es")


def test_with_one_language_another_is_not_followed():
    follower = LanguageFollower(["en-GB"])
    assert follower.follow(*turn("es")) == "en-GB" and follower.candidates == ()


def test_a_sentence_without_spaces_is_not_one_word():
    assert all(map(is_one_word, ["Go.", "7", "don't", "はい。", "再见"]))
    assert not any(
        map(is_one_word, ["", "I'm done", "もう電話を切ります", "我上周订了1个", "ขอบคุณครับ"])
    )
