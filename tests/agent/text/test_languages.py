"""Turn-taking's word lists and the default phrases, in each language. Texts are parted by "|"."""

import re

import pytest

from trunkline.agent.text import endpointing
from trunkline.agent.text.digits import find_number
from trunkline.agent.text.questions import QuestionTracker, asked_for, is_reprompt
from trunkline.agent.text.stalling import time_asked_s
from trunkline.agent.text.values import Wanted, yes_or_no
from trunkline.common.prose.phrases import PHRASE_LANGUAGES, default_phrases
from trunkline.settings.agents import AgentSettings, PhraseSettings


def each(**by_language):
    cases = [(code, text) for code, texts in by_language.items() for text in texts.split("|")]
    return pytest.mark.parametrize(("language", "text"), cases)


@each(
    es="Ajá.|Sí, sí.|Vale, de acuerdo.|Muy bien.",
    fr="Oui, oui.|D'accord.|Je vois.|Tout à fait.",
    de="Ja, genau.|Alles klar.|Ach so.|Mhm.",
    it="Sì, sì.|Va bene.|Ho capito.|Certo.",
    pt="Uhum.|Tá bom.|Entendi.|Sim, claro.",
)
def test_a_backchannel_does_not_stop_the_agent(language, text):
    assert endpointing.over_the_agent(text, 1.3, "Bla.", language) == "backchannel"


@each(
    es="Espere.|Perdón.|Un agente.|Cinco.",
    fr="Non.|Attendez.|Un conseiller.",
    de="Nein.|Moment.|Falsch.",
    it="Aspetti.|Scusi.|Operatore.",
    pt="Não.|Peraí.|Atendente.",
)
def test_one_brief_objection_does(language, text):
    assert endpointing.over_the_agent(text, 0.4, "Bla.", language) == "turn"
    assert endpointing.over_the_agent(text, 0.4, "Bla.", "en") == "unclear"


@each(
    es="Diga sí o no.",
    fr="Dites oui ou non.",
    de="Sagen Sie ja oder nein.",
    it="Dica sì o no.",
    pt="Diga sim ou não.",
)
def test_a_word_that_the_agent_offers_is_an_answer(language, text):
    assert endpointing.invites_an_answer(text, language)
    assert endpointing.over_the_agent(yes := text.split()[-3], 0.3, text, language) == "turn"
    assert endpointing.agrees(yes, language)


@each(
    es="Llamo porque.|Mi número es.|Quería, eh.|Perdón.|Es el cuatro cinco dos.",
    fr="J'ai commandé une lampe et.|Mon numéro c'est.|Alors, euh.|Excusez-moi.",
    de="Ich rufe an, weil.|Meine Nummer lautet.|Das war, ähm.|Entschuldigung.",
    it="Ho ordinato una lampada ma.|Il mio numero è.|Allora, ehm.|Mi scusi.",
    pt="Eu liguei porque.|O meu número é.|Eu comprei no.|Desculpe.",
)
def test_an_unfinished_sentence_is_waited_for(language, text):
    assert endpointing.wait_s(text, language=language) == endpointing.UNFINISHED_S


@each(
    es="Sí|Quiero un reembolso.|¿Cuándo abren?",
    fr="Oui|Je veux un remboursement.|Vous êtes ouverts ?",
    de="Ja|Ich rufe später wieder an.|Was kostet das?|Das macht er.",
    it="Sì|Vorrei un rimborso.|Ma perché?",
    pt="Sim|Quero um reembolso.|Quanto é?",
)
def test_a_finished_one_is_not(language, text):
    assert endpointing.wait_s(text, language=language) <= endpointing.STATEMENT_S


@each(
    es="Un momento, por favor.|Sí, deme un segundo.|Déjeme buscarlo.|Espere.",
    fr="Un instant, s'il vous plaît.|Attendez, je cherche.|Ne quittez pas.|Deux secondes.",
    de="Einen Moment, bitte.|Moment mal.|Ich schaue kurz nach.|Warten Sie kurz.",
    it="Un attimo.|Mi dia un secondo, per favore.|Mi faccia controllare.",
    pt="Só um minutinho.|Um momento, por favor.|Deixa eu ver.|Peraí.",
)
def test_a_request_for_time_is_granted_and_is_no_answer(language, text):
    assert time_asked_s(text, language=language) == 90
    assert endpointing.only_asks_for_time(text, language)
    assert endpointing.as_an_answer(text, Wanted("digits"), language) == ""


@each(
    es="Deme cinco minutos.",
    fr="Donnez-moi cinq minutes.",
    de="Geben Sie mir fünf Minuten.",
    it="Mi dia cinque minuti.",
    pt="Me dá cinco minutos.",
)
def test_the_minutes_that_are_asked_for_are_given(language, text):
    assert time_asked_s(text, language=language) == 330


@each(
    es="Lo pedí hace un momento.|Estoy buscando una lámpara.|Tengo que revisar mi pedido.",
    fr="J'ai appelé il y a une minute.|Je cherche une lampe.",
    de="Im Moment geht das nicht.|Ich suche eine Lampe.",
    it="L'ho ordinato un minuto fa.|Sto cercando una lampada.",
    pt="Liguei há um minuto.|Estou procurando uma lâmpada.",
)
def test_other_talk_of_time_or_of_looking_is_no_such_request(language, text):
    assert not time_asked_s(text, language=language)


@each(
    es="Sí.|Si.|Claro que sí.|Así es.|Cómo no.|No, perdón, sí.|De acuerdo.",
    fr="Oui.|C'est ça.|Tout à fait.|Pas de problème.|Mais oui.",
    de="Ja.|Stimmt.|Ja, genau.|Kein Problem.|Nein, ich meine ja.",
    it="Sì.|Esatto.|Va bene.|Come no.|No, anzi, sì.",
    pt="Sim.|Isso mesmo.|Está certo.|Pois não.|É.",
)
def test_yes(language, text):
    assert yes_or_no(text, language) == "yes"


@each(
    es="No.|No es correcto.|Claro que no.|Está mal.|Sí, digo, no.",
    fr="Non.|Ce n'est pas ça.|Pas du tout.|Ce n'est pas exact.",
    de="Nein.|Das stimmt nicht.|Das ist ja falsch.|Nicht ganz.",
    it="No.|Non è giusto.|È sbagliato.|Non va bene.",
    pt="Não.|Não está certo.|Está errado.|Claro que não.",
)
def test_no(language, text):
    assert yes_or_no(text, language) == "no"


@each(
    es="No sé.|No estoy segura.|¿Cómo?|Sí, pero el último es un dos.|No me acuerdo.",
    fr="Je ne sais pas.|Peut-être.|Pardon ?|Oui, mais le dernier est un deux.",
    de="Ich weiß es nicht.|Wie bitte?|Ja, aber die letzte ist eine Zwei.|Keine Ahnung.",
    it="Non lo so.|Si può ripetere?|Forse.|Sì, però l'ultimo è un due.",
    pt="Não sei.|Não tenho certeza.|Como?|Sim, mas o último é dois.",
)
def test_doubt_is_neither(language, text):
    assert yes_or_no(text, language) == ""


@each(
    es="Cuatro, cinco, dos, uno.|Cuarenta y cinco, veintiuno.|4 5 2 9, no, perdón, uno.",
    fr="Quatre, cinq, deux, un.|C'est le quarante-cinq, vingt et un.|J'ai un code, 4521.",
    de="Vier, fünf, zwo, eins.|Fünfundvierzig, ähm, einundzwanzig.",
    it="Quattro cinque due uno.|Sei lì? Quarantacinque ventuno.",
    pt="Quatro, cinco, dois, um.|Tenho um pedido, quarenta e cinco, vinte e um.|4521 o pedido.",
)
def test_a_number_in_words_is_read_and_ends_the_turn_once_it_is_whole(language, text):
    assert find_number(text, language=language) == "4521"
    assert endpointing.wait_s(text, Wanted("digits", 4), language=language) < 0.5
    assert endpointing.wait_s(text, Wanted("digits", 6), language=language) == 3


@each(
    es="El nueve de abril de 1987.",
    fr="Le neuf avril 1987.|Le 9 avril 1987.",
    de="Am 9. April 1987.",
    it="Il nove aprile 1987.",
    pt="9 de abril de 1987.",
)
def test_a_date_is_read(language, text):
    assert Wanted("date", day_first=True).values([text], language)[0] == "1987-04-09"


@each(
    es="ana guion bajo ruiz arroba example punto com",
    fr="ana tiret bas ruiz arobase example point com",
    de="ana Unterstrich ruiz at example Punkt com",
    it="ana trattino basso ruiz chiocciola example punto com",
    pt="ana underscore ruiz arroba example ponto com",
)
def test_an_address_is_read_and_read_back_in_the_same_words(language, text):
    assert Wanted("email").values([text], language)[0] == "ana_ruiz@example.com"
    spelled = Wanted("email").read_back("ana_ruiz@example.com", language)
    assert re.sub(r"\W", "", spelled).lower() == text.replace(" ", "").lower()


QUESTIONS = {
    "es": [
        "¿Cuál es su número de pedido?",
        "Dígame los cuatro dígitos.",
        "¿Cuál es su correo?",
        "¿Su fecha de nacimiento?",
        "¿Es su número el 12?",
    ],
    "fr": [
        "Quel est votre numéro de commande ?",
        "Donnez-moi les quatre chiffres.",
        "Quel est votre e-mail ?",
        "Votre date de naissance ?",
        "Est-ce bien le numéro 12 ?",
    ],
    "de": [
        "Wie lautet Ihre Bestellnummer?",
        "Nennen Sie die vierstellige PIN.",
        "Wie ist Ihre E-Mail-Adresse?",
        "Ihr Geburtsdatum, bitte.",
        "Ist Ihre Nummer die 12?",
    ],
    "it": [
        "Qual è il numero d'ordine?",
        "Mi dica le quattro cifre.",
        "Qual è la sua e-mail?",
        "La sua data di nascita?",
        "Il numero è 12, giusto?",
    ],
    "pt": [
        "Qual é o número do pedido?",
        "Diga os quatro dígitos.",
        "Qual é o seu e-mail?",
        "Sua data de nascimento?",
        "O número é 12, certo?",
    ],
}


@pytest.mark.parametrize("language", QUESTIONS)
def test_the_agents_question_says_what_to_listen_for(language):
    wanted = [Wanted("digits"), Wanted("digits", 4), Wanted("email"), Wanted("date"), None]
    assert [asked_for(text, language) for text in QUESTIONS[language]] == wanted


@pytest.mark.parametrize("language", sorted(PHRASE_LANGUAGES))
def test_each_language_has_every_phrase_with_its_placeholders(language):
    own, english = default_phrases(f"{language}-XX"), default_phrases("en")
    assert own.keys() == english.keys()
    for key, text in own.items():
        assert re.findall(r"\{\w+\}", str(text)) == re.findall(r"\{\w+\}", str(english[key]))
        assert (text == english[key]) == (language == "en")
    PhraseSettings(**{key: own[key] for key in PhraseSettings.model_fields})


def test_the_english_phrases_are_the_defaults_and_serve_any_other_language():
    defaults = PhraseSettings().model_dump() | {"fallback": AgentSettings().fallback}
    assert defaults.items() <= default_phrases("nl").items()


@pytest.mark.parametrize("language", sorted(PHRASE_LANGUAGES))
def test_the_agents_own_phrases_keep_a_question_open(language):
    phrases = default_phrases(language)
    assert all(is_reprompt(phrases[key], language) for key in ("missed", "fallback"))
    assert not is_reprompt(phrases["take_your_time"], language)
    for key in ("missed", "still_there", "try_again", "apology"):
        tracker = QuestionTracker()
        tracker.wanted = Wanted("digits", 4)
        tracker.caller_answered()
        tracker.agent_said(phrases[key], language)
        assert tracker.wanted == Wanted("digits", 4), key
