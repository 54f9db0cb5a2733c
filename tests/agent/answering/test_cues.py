import pytest

from trunkline.agent.answering.cues import find_cues, picks_up

SAID = {
    "person": [
        "Good morning, Acme dental, this is the front desk, how can I help?",
        "You've reached the help desk, Nina speaking.",
        "He's out. Would you like his voicemail?",
        "She isn't here, do you want to leave a message?",
        "This call may be recorded. My name is Tom, how may I help you?",
        "Thanks for holding, what is your account number?",
        "Thank you for your patience, my name is Dev.",
        "Oh, I thought it went to voicemail.",
        "Clínica Sol, ¿en qué puedo ayudarle?",
        "No está, ¿quiere dejar un mensaje?",
        "Il est absent, voulez-vous laisser un message ?",
        "Praxis Weber, was kann ich für Sie tun?",
        "Er ist nicht da, möchten Sie eine Nachricht hinterlassen?",
        "Pronto, chi parla?",
        "Non c'è, vuole lasciare un messaggio?",
        "Alô, quem fala?",
    ],
    "voicemail": [
        "This is Sam speaking. Leave me a short message.",
        "Please leave your message after the tone. When done, hang up or press the pound key.",
        "To page this person, press 5. At the tone, please record your message.",
        "Please state your name and number after the beep.",
        "Leave your name and the reason for your call.",
        "All of our agents are busy. Please leave a message.",
        "In an emergency, dial 911. Leave your name.",
        "For the front desk, press 0 at any time. Otherwise, please leave a message.",
        "I'm sorry, this person is not available.",
        "Deje su mensaje después de la señal.",
        "Vous êtes bien sur la messagerie de Léa.",
        "Bitte hinterlassen Sie eine Nachricht nach dem Signalton.",
        "Risponde la segreteria telefonica.",
        "Deixe o seu recado após o sinal.",
    ],
    "no_mailbox": [
        "Leave a message. The mailbox is full.",
        "The person you called has a voice mailbox that has not been set up yet.",
        "This customer hasn\u2019t set up their voicemail.",
        "The number you have dialed is not in service.",
        "Your call cannot be completed as dialed.",
        "El buzón de voz está lleno.",
        "La boîte vocale de votre correspondant est pleine.",
        "Die Mailbox ist leider voll.",
        "La casella vocale è piena.",
        "A caixa postal está cheia.",
    ],
    "menu": [
        "For sales, press 1. To leave a message, press 2.",
        "For sales, press one. For our voicemail, press two.",
        "Press 1 for sales, or press 2 for voicemail.",
        "I'm Acme's virtual assistant. How can I help?",
        "Para ventas, marque uno.",
        "Pour le service client, tapez 1.",
        "Für den Vertrieb drücken Sie bitte die Eins.",
        "Per le vendite, prema 1.",
        "Para vendas, digite 1.",
    ],
    "screening": [
        "If you record your name and reason for calling, I'll see if this person is available.",
        "The person you're calling is using a screening service from Google.",
        "At the tone, please say your name.",
        "Diga su nombre y el motivo de la llamada.",
        "Dites votre nom et la raison de votre appel.",
        "Bitte nennen Sie Ihren Namen und den Grund Ihres Anrufs.",
        "Dica il suo nome e il motivo della chiamata.",
        "Diga o seu nome e o motivo da chamada.",
    ],
    "queue": [
        "Your call is very important to us.",
        "Please stay on the line, or press 1 to be called back.",
        "Todos nuestros agentes están ocupados.",
        "Veuillez patienter, un conseiller va vous répondre.",
        "Der nächste freie Mitarbeiter ist gleich für Sie da.",
        "Tutti gli operatori sono occupati.",
        "Sua ligação é muito importante para nós.",
    ],
    None: [
        "",
        "Hello?",
        "Kindly say who is calling.",
        "Miller residence.",
        "Yes, I was listening to your voicemail.",
        "I'll leave a message on his desk.",
        "Sorry, I'm not available, I'll call you back.",
        "Segreteria studenti, buongiorno.",
        "もしもし",
    ],
}


@pytest.mark.parametrize(("who", "text"), [(w, t) for w, texts in SAID.items() for t in texts])
def test_words_tell_who_speaks(who, text):
    assert find_cues(text).answerer == who


@pytest.mark.parametrize(
    ("text", "hints"),
    [
        ("Good morning, Acme online support.", 0),
        ("Bye.", 0),
        ("Hello, you called me on Monday.", 0),
        ("Our offices are closed on weekends. Please email us. Goodbye.", 4),
        ("Estamos de vacaciones hasta el lunes. Gracias.", 3),
        ("Je suis absente, je vous rappelle.", 2),
        ("Wir sind im Urlaub, bitte versuchen Sie es später.", 2),
        ("Siamo chiusi, richiamate più tardi.", 2),
        ("Estamos fechados, ligue mais tarde.", 2),
    ],
)
def test_each_of_a_voicemails_topics_is_a_hint(text, hints):
    assert find_cues(text).hints == hints


def test_a_hint_that_is_repeated_counts_once():
    assert find_cues("Not available. Not available.").hints == 1
    assert find_cues("You've reached Sam, I'll get back to you.").hints == 2


def test_someone_who_picks_up_is_told_from_the_machines_own_prompts():
    assert all(map(picks_up, ["Hello? Hello?", "Wait, I'm here!", "Who's this?", "Allô ?"]))
    assert not any(map(picks_up, ["Thank you.", "To send your message, press 1.", "Goodbye."]))
