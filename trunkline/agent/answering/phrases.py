"""The set phrases that show who has answered a call, in six languages.

The patterns match whole words in lower case, without accents, apostrophes or punctuation.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class AnswerPhrases:
    """One language's patterns."""

    live: str  # only someone who expects a reply says it
    offers: str  # likewise, and the next words are no cue, as in "would you like his voicemail"
    hello: str  # how someone picks up in the middle of a recording
    voicemail: str
    tone: str  # promises a beep
    no_mailbox: str
    menu: str
    screening: str
    queue: str


def within(words: int) -> str:
    return rf"(?: \w+){{0,{words}}}"


_2, _3, _4 = within(2), within(3), within(4)

_ENGLISH = AnswerPhrases(
    live=r"how (?:can|may|could) (?:i|we) (?:help|assist|direct|be of)|(?:can|may) i help"
    r"|what can (?:i|we) (?:do|get|help)"
    r"|(?<!say )(?<!tell me )(?<!tell us )(?<!know )who(?:s| is) (?:this|it|that|calling|there)"
    r"|who am i|(?<!done )(?<!finished )speaking(?! to| with)"
    r"|can you hear me|(?:anyone|anybody) there"
    r"|(?:holding|waiting|patience) (?:this|my name|youre through)",
    offers=r"would you like|(?:do|did) you want|(?:can|may|shall|should) i (?:take|put|ask)"
    r"|(?:i thought|i got|i just got|i heard|this is not|this isnt|its not)"
    r"(?=(?: \w+){0,4} (?:voice ?mail|machine))",
    hello=r"hello|im here",
    voicemail=rf"(?<!to )(?<!i )(?<!ill )(?:leave{_3} (?:message|name|number|details)"
    rf"|record{_2} message)|(?<!your )voice ?(?:mail|messag\w+)|mail ?box"
    r"|answering machine|answer ?phone|messaging service"
    r"|(?:finished|done) recording|this person is (?:not |un)available",
    tone=r"(?:after|at|following|for|hear) the (?:tone|signal|(?:b|bl|p|d)eep)",  # or misheard
    no_mailbox=rf"(?:box|mailbox|mail|voicemail|memory){_4}{_2} (?:is|its)(?: currently)? full"
    rf"|(?:not|hasnt|isnt){_2} (?:set ?up|activated|initiali[sz]ed){_2} (?:voice\w*|mail\w*|yet)"
    rf"|(?:mailbox|voicemail|mail box){_3} (?:not|hasnt|isnt){_2} (?:set ?up|activated)"
    rf"|(?:cannot|cant|not|unable to) (?:accept|receive)\w*{_2} (?:messages|calls)"
    r"|(?:not|no longer) in service|has been disconnected|(?:try|place) your call (?:again )?later"
    r"|call (?:cannot|cant|could not) be (?:completed|connected)|check the number and",
    menu=r"(?:press|dial) (?!9 ?1 ?1|nine one|999|112)"
    r"(?:\d+|one|two|three|four|five|six|seven|eight|nine|zero|star|pound|any)"
    r"|press the \w+ key|(?:please )?enter (?:your|the)|partys extension|following options"
    r"|main menu|in a few words|you can say|(?:virtual|automated|digital) (?:assistant|agent)",
    screening=r"screening (?:service|(?:my|their|this) calls?)|call (?:screening|assist\w*)"
    r"|google assistant|(?:say|state|record) your name(?!(?: \w+){0,3} number)"
    r"|see if this person is available"
    r"|(?:say|state|tell me) (?:why youre|the reason)",
    queue=rf"your call is{_2} (?:important|in line|being)|call will be answered"
    rf"|all(?: of)? our \w+{_2} (?:are|is)|(?:next|first) available"
    r"|(?:stay|remain) on the line|hold the line and|continue to hold|(?:hold|wait) (?:while|and)"
    r"|(?:hold|wait|waiting) time|caller number|in the queue|for your patience|for holding"
    r"|calls? (?:may|might|will) be (?:recorded|monitored)|call volumes?|waiting to speak"
    r"|(?:someone|agent|representative|advis[oe]r) will be with you",
)

_SPANISH = AnswerPhrases(
    live=r"(?:en que|como) (?:le |la |lo |te )?(?:puedo|podemos) (?:ayudar|servir|atender)\w*"
    r"|quien (?:habla|es|llama)|con quien|digame|a sus ordenes|me (?:oye|escucha)s?",
    offers=r"(?<!si )(?<!si usted )(?:quieres?|deseas?|gustas?) dejar\w*",
    hello=r"hola|alo|bueno|diga",
    voicemail=rf"(?:dej[ea]|dej[ea](?:me|nos)|grab[ea]){_2} (?:mensaje|recado|nombre)"
    r"|buzon|contestador\w*|correo de voz",
    tone=r"(?:despues de|al|tras)\w*(?: oir| escuchar)?(?: el| la)? (?:tono|senal|pitido|bip)",
    no_mailbox=rf"buzon{_4} (?:lleno|no (?:ha sido|esta) (?:configurado|activado))"
    rf"|no (?:puede )?(?:acepta|recibi)r?{_2} (?:mensajes|llamadas)|fuera de servicio"
    r"|numero(?: \w+){0,4} no existe",
    menu=r"(?:marque|pulse|presione|oprima)(?: el| la tecla| las?)? "
    r"(?:\d+|uno|dos|tres|cuatro|cinco|nueve|cero|extension)|introdu[zs]ca|ingrese su"
    r"|siguientes opciones|menu principal|asistente virtual",
    screening=r"(?:diga|di|indique|indica|dices|grabas?) (?:su|tu) nombre|filtr\w+ de llamadas"
    r"|asistente de google",
    queue=rf"su llamada (?:es{_2} (?:importante|primera)|(?:puede|podra) ser grabada)"
    r"|sera atendid[ao]"
    r"|todos nuestros|(?:permanezca|mantengase|continue) (?:en (?:la )?linea|a la espera)"
    r"|espere mientras|tiempo de espera|por su paciencia|(?:pronto|en breve) le atenderemos",
)

_FRENCH = AnswerPhrases(
    live=r"(?:puis je|je peux) (?:vous aider|faire pour)|(?:je vous |j)ecoute"
    r"|qui est (?:ce|a lappareil)|cest qui|de la part de qui|a lappareil|vous mentendez",
    offers=r"(?:voulez|souhaitez|desirez) vous|(?<!si )vous voulez",
    hello=r"allo",
    voicemail=rf"(?<!pour )(?:laisse[rz]?|enregistre[rz]){_2} (?:message|coordonnees|nom)"
    r"|messagerie|repondeur|boite vocale",
    tone=r"(?:apres l[ea]|au|a la) (?:bip|beep|signal|tonalite|top|timbre)",
    no_mailbox=rf"(?:boite|messagerie){_4}{_2} (?:pleine|saturee|pas (?:activee|configuree))"
    r"|ne peut (?:plus |pas )?recevoir|pas (?:en service|attribuee?)|naccepte pas les appels",
    menu=r"(?:appuye[rz] sur|tape[rz]|faites le|compose[rz] le)(?: le| la touche)? "
    r"(?:\d+|un|deux|trois|quatre|cinq|neuf|zero|etoile|diese)|veuillez (?:composer|entrer|saisir)"
    r"|menu principal|assistante? virtuel\w*",
    screening=r"(?:dire|dites|indique[rz]|annoncez) votre nom|enregistrez votre nom et l\w+"
    r"|filtrage d\w*|assistant google",
    queue=r"votre appel (?:est important|sera)|tous nos|(?:veuillez|merci de|vouloir) patienter"
    r"|(?:reste|demeure)[rz] en ligne|temps dattente|de votre patience|file dattente"
    r"|(?:allons|va) (?:donner suite|prendre votre appel|vous repondre)|etre enregistree?",
)

_GERMAN = AnswerPhrases(
    live=rf"(?:wie|was|womit) kann ich{_3} (?:helfen|tun|behilflich)|wer (?:ist da|spricht)"
    r"|am apparat|ja bitte|horen sie mich",
    offers=r"(?:mochten|wollen) sie|(?:kann|soll) ich (?:etwas|was|ihm|ihr)",
    hello=r"hallo",
    voicemail=rf"hinterlass(?:en sie|e|t)?{_4} (?:nachricht|namen)|nachricht hinterlassen"
    r"|mail ?box|mobilbox|sprachbox|anrufbeantworter",
    tone=r"nach dem (?:signal ?ton|piep\w*|ton|signal)",
    no_mailbox=rf"(?:\w*box|speicher){_3} (?:voll|nicht eingerichtet)|nicht vergeben"
    r"|keine (?:weiteren |neuen )?nachrichten|kein anschluss",
    menu=r"(?:drucken|wahlen) sie(?: bitte)? die|geben sie(?: bitte)? ihre|hauptmenu"
    r"|(?:virtuelle|digitale)\w* assistent\w*",
    screening=r"(?:nennen|sagen) sie(?: bitte)? ihren namen|namen und den grund|anruffilter"
    r"|google assistant",
    queue=rf"ihr anruf ist{_2} wichtig|alle(?: unsere)? (?:mitarbeiter|leitungen|platze)\w*"
    r"|nachsten? freien?|bleiben sie(?: bitte)? (?:in der leitung|dran)|wartezeit|warteschlange"
    r"|(?:ihre|etwas|um) geduld|bitte warten",
)

_ITALIAN = AnswerPhrases(
    live=r"(?:posso|possiamo) (?:aiutar|esser|fare per)\w*|chi (?:parla|e)|con chi|mi dica"
    r"|mi sent[ei]",
    offers=r"(?<!se )(?:vuole|vuoi|desidera) lasciar\w*",
    hello=r"pronto",
    voicemail=rf"(?<!per )(?:lasci\w*|registr[ai]\w*){_2} messaggio|segreteria telefonica"
    r"|(?:risponde la|alla) segreteria di|casella (?:vocale|di posta)",
    tone=r"(?:dopo il|al) (?:segnale|bip|beep|tono)",
    no_mailbox=rf"(?:casella|segreteria){_4} (?:piena|non e attiva)|non (?:puo )?accetta\w*"
    rf"{_2} (?:messaggi|chiamate)|inesistente|non e (?:in uso|attivo)",
    menu=r"(?:prem(?:a|i|ere)|digit(?:a|i|are))(?: il tasto| il)? "
    r"(?:\d+|uno|due|tre|quattro|cinque|nove|zero)|digitare l[ea]|immetta|inserisca|menu principale"
    r"|assistente virtuale",
    screening=r"(?:dica|di|dici|registri) il (?:suo|tuo) nome|filtro (?:delle )?chiamate"
    r"|assistente google",
    queue=r"la sua chiamata (?:e|verra|sara)|operatori sono|primo operatore|tempo di attesa"
    r"|(?:rimanga|resti|rimanere|restare|attendere)(?: \w+)? in (?:linea|attesa)"
    r"|attend\w+ mentre|per la (?:sua|tua) pazienza",
)

_PORTUGUESE = AnswerPhrases(
    live=r"(?:posso|podemos) (?:te |lhe |o |a )?(?:ajud|ser util)\w*|quem (?:fala|e|esta falando)"
    r"|com quem|pois nao|esta me ouvindo",
    offers=r"(?<!se )(?:quer|deseja|gostaria de) deixar",
    hello=r"alo|estou sim",
    voicemail=rf"(?:deix[ea]|grave){_3} (?:mensagem|recado|nome)|caixa (?:postal|de mensagens)"
    r"|correio de voz|secretaria eletronica",
    tone=r"(?:apos o|depois do|ao) (?:sinal|bipe?|toque)",
    no_mailbox=rf"caixa{_4} (?:cheia|nao (?:foi|esta) (?:configurada|ativada))"
    rf"|numero{_4} nao (?:existe|esta atribuido)|nao pode receber",
    menu=r"(?:digite|tecle|pressione|prima|disque|aperte)(?: o| a tecla)? "
    r"(?:\d+|um|dois|tres|quatro|cinco|nove|zero|seu|ramal)|menu principal",
    screening=r"(?:diga|disser|gravar|informe)(?: o)? seu nome|filtro de (?:chamadas|ligacoes)"
    r"|google assistente",
    queue=rf"sua (?:ligacao|chamada) (?:e{_2} importante|sera atendida|podera ser gravada)"
    r"|todos os nossos|(?:aguarde|permaneca|continue) (?:na|em) linha|aguarde enquanto"
    r"|tempo de espera|pela sua paciencia",
)

LANGUAGES = _ENGLISH, _SPANISH, _FRENCH, _GERMAN, _ITALIAN, _PORTUGUESE
