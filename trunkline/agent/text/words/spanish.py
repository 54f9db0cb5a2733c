"""The word lists for Spanish."""

from trunkline.agent.text.words.lists import (
    ENDS,
    HUMS,
    OPENS,
    Endings,
    Numbers,
    Overlaps,
    Questions,
    Stalls,
    Verdicts,
    WordLists,
    word_set,
)

_A_WHILE = (
    r"(?:un|unos|un par de|medio|\d+|dos|tres|cuatro|cinco|diez|treinta) "
    r"(?:moment|segund|minut|instant|rat)(?:o|e|it[oa]|ico)s?\b(?: más)?"
)
_FETCH = r"(?:ir a )?(?:buscar|mirar|ver|revisar|comprobar|checar|chequear|encontrar)(?:l[oa]s?)?\b"
_LET_ME = r"(?:d[eé]j[ea]me|perm[ií]t[ae]me|(?:l[oa] )?voy a)"

SPANISH = WordLists(
    "es",
    Endings(
        hesitations=word_set("eh ehh em emm ehm ah"),
        never_last=word_set(
            "y e o u pero porque el los las un unos unas mi mis tu su sus nuestro del al doble "
            "triple arroba guion guión"
        ),
        seldom_last=word_set(
            "la una a de en con por para sin sobre desde que es era son soy me se este pues "
            "entonces como cuando necesito quiero quisiera quería tengo sea punto"
        ),
        second_thoughts=word_set("perdón perdone disculpe espere espera digo"),
        whole_answers=word_set(
            "sí si no vale claro ok okay gracias ayuda repita correcto exacto adiós basta listo"
        ),
        opener=(
            r"(?:(?:ay|ah|no) )?(?:perd[oó]n|perdon[ea]|disculp[ea]|esper[ea]|oiga|oye|mir[ea]"
            r"|a ver)"
        ),
    ),
    Overlaps(
        backchannels=word_set(
            f"{HUMS} eh ajá ajám ujú sí si ya vale claro bueno bien muy de acuerdo entiendo "
            "entendido veo perfecto genial exacto cierto correcto eso es está por supuesto dale "
            "listo gracias muchas hola aló buenos buenas días tardes noches"
        ),
        objections=word_set(
            "no alto basta pare espere espera momento perdón perdone perdona disculpe disculpa "
            "oiga qué cómo mande pero mal incorrecto ayuda repita repite repetir cancelar cancele "
            "agente operador operadora humano persona representante asesor"
        ),
        agreements=word_set("sí si claro exacto correcto"),
        noises=word_set("ejem cof"),
    ),
    Stalls(
        plain=(
            rf"\b(?:d[eé]me|dame|me (?:da|das|permite)|esp[eé]r[ea](?:me)?|perm[ií]t[ae]me|s[oó]lo"
            rf"|necesito) {_A_WHILE}|{OPENS}un (?:moment|segund|minut)(?:o|ito|ico)"
            rf"(?= por favor|{ENDS})|{OPENS}(?:esp[eé]r[ea](?:me)?|no cuelgue){ENDS}"
            rf"|\b(?:{_LET_ME} {_FETCH}|(?:l[oa] )?estoy buscando|(?:ahora|ya) vuelvo){ENDS}"
        ),
        likely=rf"\b{_LET_ME} {_FETCH}|{OPENS}{_A_WHILE}{ENDS}",
        errand=rf"\b(?:tengo que|necesito) {_FETCH}",
        padding=rf"{_A_WHILE}|por favor|a ver|d[eé]j[ea]me pensar|l[oa] tengo por aquí",
    ),
    Verdicts(
        yes=r"sí|^si|sip|ajá|afirmativo",
        assent=(
            r"claro|correct[oa]|exacto|exactamente|vale|ok|okay|bien|bueno|perfecto|cierto|dale"
            r"|de acuerdo|por supuesto|desde luego|efectivamente|adelante|(eso|así) es|soy yo"
        ),
        no=r"no|nop|negativo|incorrect[oa]|equivocad[oa]|mal|para nada",
        negation=r"nunca|jamás|tampoco",
        unsure=(
            r"no (\w+ )?(sé|se$|recuerdo|acuerdo|entiendo|entendí|entendido|segur[oa]|oigo|oí)"
            r"|ni idea|quizás?|tal vez|a lo mejor|puede ser|casi|qué|cómo|mande|^perdón$"
            r"|rep[ei]t\w+|esper[ea]|un momento"
        ),
        opening_no=r"no no\b",
        idioms=r"no hay (problema|duda)|por qué no|cómo no|no me importa",
        not_a_no=r"no más|no (hay|tengo) cambios",
        reservation=r"pero|excepto|salvo",
        retraction=r"(?:digo|quiero decir|perdón|mejor dicho|espere)\b(?=.*\b(?:sí|no)\b)",
    ),
    Questions(
        prompt=r"diga|dígame|dime|elija|elige|indique|indíqueme",
        request=(
            r"por favor|diga|dígame|dime|d[eé]me|dame|indique|indíqueme|introduzca|ingrese|marque"
            r"|lea|deletr[eé]\w+|facilite|necesito (su|tu)"
        ),
        yes_or_no=(
            r"(^|¿)(es|era|son|quieres?|deseas?|ha dicho|dijo)\b|\b(correcto|verdad|cierto)\?\W*$"
        ),
        length=r"(?<!\d a )(?<!\d o )(?<![\d-])(\d\d?) (?:dígitos|cifras)\b",
        letters=r"letras",
        a_value=r"números?|código|nombre|correo|fecha|dirección|calle|letras?",
        joiners=r"o|y|luego|seguido de",
        subjects={
            "email": r"correo|e-?mail",
            "birth date": r"fecha de nacimiento|nació|naciste",
            "card": r"número de (su |tu |la )?tarjeta de (crédito|débito)",
            "numeric code": r"código (postal|de (seguridad|verificación|área))|pin|nip|extensión",
            "code": r"código|referencia|localizador|matrícula|dni|nie",
            "number": r"números?|dígitos?|cifras|(su|tu) (teléfono|móvil|celular)",
            "spelling": r"deletr[eé]\w+|se escribe",
        },
        not_understood=(
            r"\bno (l[eoa] |te )?(he |puedo |pude |logro )?(enten|entien|oí|oig|escuch|comprend)"
            r"|\b(puedes?|podrías?) repetir(lo|melo)?(,? por favor)?\?"
        ),
        again=r"otra vez|de nuevo|rep[eií]t\w+|sigues? (ahí|en línea)",
    ),
    Numbers(
        repeats={"doble": "double", "triple": "triple"},
        corrections=word_set("no perdón perdone disculpe digo"),
    ),
)
