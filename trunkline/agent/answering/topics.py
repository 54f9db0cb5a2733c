"""What a greeting without a set phrase talks about, in six languages.

A voicemail says whom you have reached, why they do not answer, what to do instead and when, and
takes its leave. A person may do one of these, but seldom two. The patterns are as in `phrases`.
"""

from dataclasses import dataclass

from trunkline.agent.answering.phrases import within


@dataclass(frozen=True)
class GreetingTopics:
    """One language's patterns."""

    unanswered: str  # says that nobody has picked up, or speaks as the network
    reached: str
    absent: str
    instead: str  # another way or time to be in touch
    times: str  # counts only beside another topic
    farewell: str  # at the end
    present: str  # is about this moment, or about someone else, as a recording is not


_2, _3, _4 = within(2), within(3), within(4)
_NOT = r"(?:not|cant|cannot|unable|isnt|arent|doesnt|nobodys?|no ones?)"
_WE = r"(?:im|i am|were|we are|everyones|everyone is)"

_ENGLISH = GreetingTopics(
    unanswered=rf"(?<!he )(?<!hes ){_NOT}{_4} (?:take|answer|connect)\w* your call"
    rf"|(?:(?:i|we|sorry|{_WE}){_2} {_NOT}|nobody|no one){_2} (?:get|come|make it) to \w+ \w*phone"
    r"|(?<!he )(?:cant|cannot|able to|unable to|does not|is not) (?:answer(?:ing)?|pick up)"
    rf"|the{_2} (?:person|party|number|customer|phone|mobile) (?:you|youre|youve|at)(?! \w+ from)"
    r"|the (?:subscriber|user)s?|(?<!from )this (?:number|line|phone) (?:is|has|does)|all circuits"
    rf"|{_WE} not(?: \w+)? here|(?:this is|its) a recording",
    reached=r"(?:youve|you have|you) reached|(?:youve|you have) (?:called|dial+ed)(?! me)",
    absent=rf"{_NOT}(?: \w+)? (?:available|here|home|in|around|free)|unavailable|missed you\w*"
    rf"|{_NOT}{_2} (?:come to|speak (?:to|with) you)|(?:is|are|were){_2} (?:closed|shut)"
    rf"|{_WE}{_2} (?:away|out|off|busy|abroad|travell?ing|asleep|tied up|either|probably|currently"
    r"|on (?:\w+ )?(?:leave|holiday|vacation))|on (?:another|the other) (?:line|call)"
    r"|is (?:on the phone|switched off)",
    instead=rf"(?:ill|well|will){_2} (?:call|ring|phone|return|reply|respond|be in touch)"
    r"|you back|back to you|as soon as|you know (?:what to do|the drill)|to leave a message"
    rf"|(?:call|try|ring){_2} (?:again|later)|please (?:call|try|contact|ring|send|visit)"
    r"|(?:text|message|try|contact|send|drop|shoot) (?:me|us)|(?:call|try|ring) (?:my|our|back)"
    r"|(?<!your )e ?mail|web ?site|(?:say|tell (?:me|us)|let (?:me|us) know) (?:who|what|why)\w*"
    r"|your name and|(?:for|if its|if this is|in)(?: \w+)? (?:urgent|emergenc\w+)",
    times=r"(?:mon|tues|wednes|thurs|fri|satur|sun|week)days?|weekends|until|hours|re ?opens?"
    r"|(?:we|are|were) open|(?:this|next) (?:week|month|year)|at (?:the moment|present|this time)",
    farewell=r"(?:good ?)?bye|thanks|thank you|cheers|take care|have a \w+ (?:day|one)"
    r"|(?:you|talk|speak) (?:soon|later)",
    present=r"(?:hang|hold) on|(?:one|a) (?:sec|second|minute)|one moment|go (?:ahead|on)|earlier"
    r"|(?:im|i was|ive|were) just|(?:im|this is) (?:his|her)|s?he (?:cant|isnt|will)|s?hell"
    r"|s?hes (?:in|at|out|with|not)|i can help|hear you"
    r"|(?<=\w )(?<!hi )(?<!hey )(?<!hello )(?:this is|my name is) \w+$",
)

_SPANISH = GreetingTopics(
    unanswered=r"no (?:puedo|podemos) (?:atender|contestar|responder)\w*|nadie es\w*"
    r"|(?:el numero|la persona|el telefono|el movil) (?:que|al?|en|marcado)",
    reached=r"(?:has?|esta) (?:llamado|llamando) al?",
    absent=r"no (?:esta|estoy|estamos|se encuentra|puede)|fuera de|apagado|cerrad[oa]s?"
    r"|de vacaciones|ocupad[oa]s?",
    instead=r"(?:te|le|lo) (?:llamo|llamare|llamaremos|devuelvo|devolvere)|(?:lo|cuanto) antes"
    r"|mas tarde|correo|pagina web|(?:responder|atender) (?:a )?su llamada",
    times=r"horario|lunes|viernes|hasta el|en este momento",
    farewell=r"adios|gracias|hasta (?:luego|pronto)",
    present=r"un (?:momento|segundo)|espera",
)

_FRENCH = GreetingTopics(
    unanswered=r"(?:peux|pouvons) pas (?:vous |te )?(?:repondre|prendre)|personne nest"
    r"|votre correspondant|(?:la personne|le numero) (?:que|au|demande)",
    reached=r"vous etes bien|(?:vous avez|tu as) (?:bien )?(?:joint|rejoint)",
    absent=r"pas (?:disponible|la)|indisponible|absente?s?|(?:sommes|sont|est) fermee?s?"
    r"|en (?:vacances|conge)",
    instead=r"(?:vous|te) rappell?e\w*|des que possible|plus tard|ulterieurement|courriel|sms"
    r"|site (?:web|internet)|(?:prendre votre|repondre a votre) appel",
    times=r"horaires|lundi|vendredi|jusquau|pour le moment|actuellement",
    farewell=r"au revoir|merci|a bientot|bonne journee",
    present=r"un instant|une seconde|attend(?:s|ez)",
)

_GERMAN = GreetingTopics(
    unanswered=rf"anruf{_3} nicht{_2} entgegennehmen|teilnehmer\w*|gewahlte (?:ruf)?nummer",
    reached=r"verbunden mit|anschluss (?:von|der)",
    absent=r"nicht (?:erreichbar|zu erreichen|zu hause|da)|ausserhalb (?:unserer|der)"
    r"|geschlossen|im urlaub",
    instead=rf"rufen?{within(4)} zuruck|melden? (?:mich|uns)|spater|webseite",
    times=r"\w+zeiten|montags?|freitags?|bis zum|zur ?zeit",
    farewell=r"wiederhoren|tschuss|danke?|bis bald",
    present=r"(?:einen|kleinen) (?:moment|augenblick)|sekunde",
)

_ITALIAN = GreetingTopics(
    unanswered=r"non (?:posso|possiamo) rispondere|rispondere alla sua chiamata"
    r"|(?:la persona|il cliente|lutente|il numero) (?:chiamat[ao]|da lei|allinterno|che)",
    reached=r"(?:hai|ha|avete) chiamato",
    absent=rf"non (?:e|sono|siamo){_2} (?:disponibil|raggiungibil)[ei]|assent[ei]|nessuno"
    r"|(?:sono|siamo) chiusi|in (?:ferie|vacanza)",
    instead=r"(?:ti|vi|la) richiam\w+|appena possibile|piu tardi|sito",
    times=r"orario?|lunedi|venerdi|fino al|al momento",
    farewell=r"arrivederci|grazie|a presto",
    present=r"un (?:attimo|secondo)|aspett[ai]",
)

_PORTUGUESE = GreetingTopics(
    unanswered=r"nao (?:posso|podemos) atender|o numero (?:que|chamado|para o qual)",
    reached=r"ligou para",
    absent=r"nao (?:esta|estou|estamos) disponive\w+|nao pode atender|indisponivel|fora d[ae] area"
    r"|desligado|fechad[oa]s?|de ferias",
    instead=r"retorn(?:o|arei|aremos)|assim que (?:possivel|puder)|mais tarde|site",
    times=r"horario|segunda|sexta|no momento",
    farewell=r"tchau|obrigad[oa]|ate (?:logo|breve)",
    present=r"um (?:momento|minuto|instante)|espera",
)

LANGUAGES = _ENGLISH, _SPANISH, _FRENCH, _GERMAN, _ITALIAN, _PORTUGUESE
