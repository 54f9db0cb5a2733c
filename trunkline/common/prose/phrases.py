"""The fixed sentences that an agent says by itself, in each language that has them.

They address the caller formally, and give neither the agent nor the caller a gender.
"""

from collections.abc import Mapping

from trunkline.common.prose.languages import base_language

Phrases = Mapping[str, str | list[str]]
"""By the keys of `[agents.NAME.phrases]`, with the agent's `fallback` and `other_language`."""

_PHRASES: dict[str, Phrases] = {
    "en": {
        "recording_notice": "This call is recorded.",
        "fillers": ["One moment.", "I am still working on it."],
        "still_there": "Are you still there?",
        "giving_up": "I cannot hear you, so I will end the call. Goodbye.",
        "take_your_time": "Of course, take your time.",
        "missed": "Sorry, I missed that. Could you say it again?",
        "not_understood": "Sorry, I cannot understand you, so I will end the call. Goodbye.",
        "not_understood_human": (
            "Sorry, I cannot understand you. I will put you through to someone."
        ),
        "try_again": "Sorry, let us try that again.",
        "confirm": "I have {value}. Is that right?",
        "confirm_secure": "Please give it once more, so that I can check it.",
        "apology": "Sorry, something went wrong on my side. Could you say that again?",
        "apology_human": (
            "Sorry, something went wrong on my side. I will put you through to a person."
        ),
        "transfer_failed": "Sorry, I could not reach anyone.",
        "after_supervisor": "This is the assistant again. How can I help?",
        "back": "Sorry, I lost you for a moment.",
        "unsure": "I cannot tell whether that went through. What would you like to do?",
        "still_trying": "I am still trying to reach someone. Please stay on the line.",
        "no_summary": "A caller is being put through to you.",
        "press_to_accept": "Press {key} to take the call.",
        "closed": "Sorry, nobody is in right now. We open again {opens}.",
        "unavailable": "Sorry, we have a technical problem. Please call again in a few minutes.",
        "out_of_time": "Sorry, our time is up. Please call again if you need more help.",
        "fallback": "Sorry, I did not understand that.",
        "other_language": "Sorry, I do not speak that language. Could you say it in English?",
    },
    "es": {
        "recording_notice": "Esta llamada se está grabando.",
        "fillers": ["Un momento, por favor.", "Sigo trabajando en ello."],
        "still_there": "¿Sigue ahí?",
        "giving_up": "No le oigo, así que voy a finalizar la llamada. Hasta luego.",
        "take_your_time": "Por supuesto, tómese su tiempo.",
        "missed": "Disculpe, no le he oído bien. ¿Puede repetirlo?",
        "not_understood": (
            "Lo siento, no logro entenderle, así que voy a finalizar la llamada. Hasta luego."
        ),
        "not_understood_human": "Lo siento, no logro entenderle. Le comunico con una persona.",
        "try_again": "Disculpe, intentémoslo de nuevo.",
        "confirm": "He anotado {value}. ¿Es correcto?",
        "confirm_secure": "Por favor, repítalo una vez más para que pueda comprobarlo.",
        "apology": "Disculpe, he tenido un problema. ¿Puede repetirlo?",
        "apology_human": "Disculpe, he tenido un problema. Le comunico con una persona.",
        "transfer_failed": "Lo siento, no he podido contactar con nadie.",
        "after_supervisor": "Le habla de nuevo el asistente. ¿En qué puedo ayudarle?",
        "back": "Disculpe, se ha cortado un momento.",
        "unsure": "No sé si se ha llegado a completar. ¿Qué desea hacer?",
        "still_trying": "Sigo intentando contactar con alguien. Por favor, no cuelgue.",
        "no_summary": "Le pasamos una llamada.",
        "press_to_accept": "Pulse {key} para atender la llamada.",
        "closed": "Lo siento, ahora mismo no hay nadie disponible. Volvemos a abrir {opens}.",
        "unavailable": (
            "Lo sentimos, tenemos un problema técnico. Por favor, vuelva a llamar en unos minutos."
        ),
        "out_of_time": (
            "Lo siento, se nos ha acabado el tiempo. Vuelva a llamar si necesita más ayuda."
        ),
        "fallback": "Disculpe, no le he entendido.",
        "other_language": "Lo siento, no hablo ese idioma. ¿Puede decirlo en español?",
    },
    "fr": {
        "recording_notice": "Cet appel est enregistré.",
        "fillers": ["Un instant, s'il vous plaît.", "Je m'en occupe, merci de patienter."],
        "still_there": "Êtes-vous toujours en ligne ?",
        "giving_up": "Je ne vous entends pas, je vais donc mettre fin à l'appel. Au revoir.",
        "take_your_time": "Bien sûr, prenez votre temps.",
        "missed": "Excusez-moi, je n'ai pas bien entendu. Pouvez-vous répéter ?",
        "not_understood": (
            "Excusez-moi, je ne vous comprends pas. Je vais mettre fin à l'appel. Au revoir."
        ),
        "not_understood_human": (
            "Excusez-moi, je ne vous comprends pas. Je vous passe un conseiller."
        ),
        "try_again": "Excusez-moi, réessayons.",
        "confirm": "J'ai noté {value}. Est-ce correct ?",
        "confirm_secure": "Merci de le répéter, pour que je puisse le vérifier.",
        "apology": "Excusez-moi, j'ai rencontré un problème. Pouvez-vous répéter ?",
        "apology_human": "Excusez-moi, j'ai rencontré un problème. Je vous passe un conseiller.",
        "transfer_failed": "Je regrette, je n'ai pu joindre personne.",
        "after_supervisor": "C'est de nouveau l'assistant. Comment puis-je vous aider ?",
        "back": "Excusez-moi, la ligne a été coupée un instant.",
        "unsure": "Je ne sais pas si cela a abouti. Que souhaitez-vous faire ?",
        "still_trying": "J'essaie toujours de joindre quelqu'un. Merci de rester en ligne.",
        "no_summary": "Un appel vous est transféré.",
        "press_to_accept": "Appuyez sur {key} pour prendre l'appel.",
        "closed": "Je regrette, personne n'est disponible pour le moment. Nous rouvrons {opens}.",
        "unavailable": (
            "Nous rencontrons un problème technique. Merci de rappeler dans quelques minutes."
        ),
        "out_of_time": "Je regrette, notre temps est écoulé. N'hésitez pas à rappeler si besoin.",
        "fallback": "Excusez-moi, je n'ai pas compris.",
        "other_language": (
            "Je regrette, je ne parle pas cette langue. Pouvez-vous le dire en français ?"
        ),
    },
    "de": {
        "recording_notice": "Dieses Gespräch wird aufgezeichnet.",
        "fillers": ["Einen Moment, bitte.", "Es dauert noch einen Augenblick."],
        "still_there": "Sind Sie noch da?",
        "giving_up": "Ich kann Sie nicht hören und beende daher das Gespräch. Auf Wiederhören.",
        "take_your_time": "Natürlich, lassen Sie sich Zeit.",
        "missed": "Entschuldigung, das habe ich nicht verstanden. Können Sie das wiederholen?",
        "not_understood": (
            "Ich kann Sie leider nicht verstehen und beende daher das Gespräch. Auf Wiederhören."
        ),
        "not_understood_human": (
            "Ich kann Sie leider nicht verstehen. Ich verbinde Sie mit unserem Team."
        ),
        "try_again": "Entschuldigung, versuchen wir es noch einmal.",
        "confirm": "Ich habe {value} notiert. Ist das richtig?",
        "confirm_secure": "Bitte wiederholen Sie die Angabe, damit ich sie prüfen kann.",
        "apology": (
            "Entschuldigung, bei mir ist ein Fehler aufgetreten. Können Sie das wiederholen?"
        ),
        "apology_human": (
            "Entschuldigung, bei mir ist ein Fehler aufgetreten. Ich verbinde Sie mit unserem Team."
        ),
        "transfer_failed": "Ich konnte leider niemanden erreichen.",
        "after_supervisor": "Hier ist wieder der Assistent. Wie kann ich helfen?",
        "back": "Entschuldigung, die Verbindung war kurz weg.",
        "unsure": "Ich weiß nicht, ob das geklappt hat. Was möchten Sie tun?",
        "still_trying": "Ich versuche weiter, jemanden zu erreichen. Bitte bleiben Sie dran.",
        "no_summary": "Ein Anruf wird zu Ihnen durchgestellt.",
        "press_to_accept": "Drücken Sie die Taste {key}, um das Gespräch anzunehmen.",
        "closed": "Im Moment ist leider niemand da. Sie erreichen uns wieder {opens}.",
        "unavailable": (
            "Wir haben leider eine technische Störung. Bitte rufen Sie in einigen Minuten erneut "
            "an."
        ),
        "out_of_time": (
            "Unsere Zeit ist leider um. Rufen Sie gern wieder an, wenn Sie weitere Hilfe brauchen."
        ),
        "fallback": "Entschuldigung, das habe ich nicht verstanden.",
        "other_language": (
            "Diese Sprache spreche ich leider nicht. Können Sie es auf Deutsch sagen?"
        ),
    },
    "it": {
        "recording_notice": "Questa chiamata viene registrata.",
        "fillers": ["Un momento, per favore.", "Ci sto ancora lavorando."],
        "still_there": "È ancora in linea?",
        "giving_up": "Non la sento, quindi chiudo la chiamata. Arrivederci.",
        "take_your_time": "Certo, faccia con calma.",
        "missed": "Mi scusi, non ho sentito bene. Può ripetere?",
        "not_understood": (
            "Mi dispiace, non riesco a capirla, quindi chiudo la chiamata. Arrivederci."
        ),
        "not_understood_human": "Mi dispiace, non riesco a capirla. Le passo un operatore.",
        "try_again": "Mi scusi, riproviamo.",
        "confirm": "Ho annotato {value}. È corretto?",
        "confirm_secure": "Per favore, lo ripeta ancora una volta, così posso verificarlo.",
        "apology": "Mi scusi, ho avuto un problema. Può ripetere?",
        "apology_human": "Mi scusi, ho avuto un problema. Le passo un operatore.",
        "transfer_failed": "Mi dispiace, non ho trovato nessuno disponibile.",
        "after_supervisor": "Sono di nuovo l'assistente. Come posso aiutarla?",
        "back": "Mi scusi, la linea è caduta per un attimo.",
        "unsure": "Non so se l'operazione è andata a buon fine. Cosa desidera fare?",
        "still_trying": "Sto ancora cercando qualcuno. La prego di restare in linea.",
        "no_summary": "Le passiamo una chiamata.",
        "press_to_accept": "Prema {key} per accettare la chiamata.",
        "closed": "Mi dispiace, al momento non c'è nessuno. Riapriamo {opens}.",
        "unavailable": (
            "Ci scusi, abbiamo un problema tecnico. La preghiamo di richiamare tra qualche minuto."
        ),
        "out_of_time": (
            "Mi dispiace, il tempo a disposizione è terminato. Ci richiami se ha ancora bisogno."
        ),
        "fallback": "Mi scusi, non ho capito.",
        "other_language": "Mi dispiace, non parlo questa lingua. Può dirlo in italiano?",
    },
    "pt": {  # in words that Brazil and Portugal share
        "recording_notice": "Esta chamada é gravada.",
        "fillers": ["Um momento, por favor.", "Só mais um instante."],
        "still_there": "Ainda está na linha?",
        "giving_up": "Não consigo ouvir nada, por isso vou encerrar a chamada. Até logo.",
        "take_your_time": "Claro, fique à vontade.",
        "missed": "Desculpe, não ouvi bem. Pode repetir?",
        "not_understood": (
            "Desculpe, não consigo entender, por isso vou encerrar a chamada. Até logo."
        ),
        "not_understood_human": (
            "Desculpe, não consigo entender. Vou transferir a chamada para uma pessoa."
        ),
        "try_again": "Desculpe, vamos tentar de novo.",
        "confirm": "Anotei {value}. Está correto?",
        "confirm_secure": "Por favor, repita mais uma vez, para que eu possa confirmar.",
        "apology": "Desculpe, tive um problema. Pode repetir?",
        "apology_human": "Desculpe, tive um problema. Vou transferir a chamada para uma pessoa.",
        "transfer_failed": "Desculpe, não consegui falar com ninguém.",
        "after_supervisor": "É o assistente novamente. Como posso ajudar?",
        "back": "Desculpe, a ligação falhou por um momento.",
        "unsure": "Não sei se o pedido foi concluído. O que deseja fazer?",
        "still_trying": "Continuo a tentar falar com alguém. Por favor, aguarde na linha.",
        "no_summary": "Uma chamada está sendo transferida para você.",
        "press_to_accept": "Pressione {key} para atender a chamada.",
        "closed": "Desculpe, não há ninguém disponível neste momento. Voltamos a atender {opens}.",
        "unavailable": (
            "Desculpe, estamos com um problema técnico. Por favor, volte a ligar daqui a alguns "
            "minutos."
        ),
        "out_of_time": "Desculpe, o nosso tempo terminou. Volte a ligar se precisar de mais ajuda.",
        "fallback": "Desculpe, não entendi.",
        "other_language": "Desculpe, não falo esse idioma. Pode dizer isso em português?",
    },
}
_SIGNS = "@._-+ '"
_SIGN_NAMES = {
    "en": "at, dot, underscore, dash, plus, space, apostrophe",
    "es": "arroba, punto, guion bajo, guion, más, espacio, apóstrofo",
    "fr": "arobase, point, tiret bas, tiret, plus, espace, apostrophe",
    "de": "at, Punkt, Unterstrich, Bindestrich, plus, Leerzeichen, Apostroph",
    "it": "chiocciola, punto, trattino basso, trattino, più, spazio, apostrofo",
    "pt": "arroba, ponto, underscore, hífen, mais, espaço, apóstrofo",
}
_STAR_AND_HASH = {
    "en": ("star", "the pound key"),
    "es": ("asterisco", "almohadilla"),
    "fr": ("étoile", "dièse"),
    "de": ("Stern", "Raute"),
    "it": ("asterisco", "cancelletto"),
    "pt": ("asterisco", "cardinal"),
}

PHRASE_LANGUAGES = frozenset(_PHRASES)


def default_phrases(language: str) -> Phrases:
    """A language that has none here gets the English ones."""
    return _PHRASES.get(base_language(language), _PHRASES["en"])


def sign_names(language: str) -> dict[str, str]:
    """What the signs in a value are called when it is read back."""
    names = _SIGN_NAMES.get(base_language(language), _SIGN_NAMES["en"])
    return dict(zip(_SIGNS, names.split(", "), strict=True))


def key_name(key: str, language: str) -> str:
    """What a phone's key is called. A digit is left for the voice to read."""
    star, pound = _STAR_AND_HASH.get(base_language(language), _STAR_AND_HASH["en"])
    return {"*": star, "#": pound}.get(key, key)
