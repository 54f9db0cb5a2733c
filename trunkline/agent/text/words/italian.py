"""The word lists for Italian."""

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

_UNIT = r"(?:attim|moment|second|minut|istant)(?:[oie]|in[oi])\b"
_A_WHILE = rf"(?:un|qualche|un paio di|\d+|due|tre|quattro|cinque|dieci|trenta) {_UNIT}"
_FETCH = r"(?:cercar|controllar|guardar|veder|prender|verificar|trovar)(?:e|l[oaie])\b"
_LET_ME = r"(?:mi (?:faccia|lasci)|fammi|lasciami|vado a)"

ITALIAN = WordLists(
    "it",
    Endings(
        hesitations=word_set("ehm em eh uhm mah ah"),
        never_last=word_set(
            "e ed o oppure ma il lo gli un del della dei delle al alla nel nella doppio doppia "
            "chiocciola trattino"
        ),
        seldom_last=word_set(
            "la le i una a di da in con per su che è era sono ho mio mia se perché però allora "
            "quindi cioè dunque vorrei voglio volevo bisogno punto"
        ),
        second_thoughts=word_set("scusi scusa aspetti aspetta anzi cioè"),
        whole_answers=word_set(
            "sì si no ok okay certo esatto giusto grazie basta aiuto ripeta arrivederci"
        ),
        opener=r"(?:(?:oh|ah|no|mi) )?(?:scus[ia]|scusami|aspett[ia]|sent[ai]|ascolt[ia]|guardi)",
    ),
    Overlaps(
        backchannels=word_set(
            f"{HUMS} eh ehm sì si già certo certamente va bene benissimo molto d'accordo ho capito "
            "capisco perfetto ottimo esatto giusto vero ecco chiaro grazie mille ciao salve pronto "
            "buongiorno buonasera"
        ),
        objections=word_set(
            "no non stop basta fermo ferma aspetti aspetta attimo momento scusi scusa cosa come "
            "ma però sbagliato aiuto ripeta ripeti ripetere annulla annullare operatore operatrice "
            "agente umano persona"
        ),
        agreements=word_set("sì si certo esatto giusto"),
        noises=word_set("ahem"),
    ),
    Stalls(
        plain=(
            rf"\b(?:mi (?:dia|dà|lasci|serve)|dammi|aspett[ia]|attenda|solo) {_A_WHILE}"
            rf"|{OPENS}un {_UNIT}(?: solo)?(?= per favore|{ENDS})"
            rf"|{OPENS}(?:aspett[ia]|attenda|resti in linea){ENDS}"
            rf"|\b(?:{_LET_ME} {_FETCH}|(?:l[oa] )?sto cercando|(?:torno|arrivo) subito"
            rf"|(?:ora|adesso|che) (?:l[oa] )?(?:controllo|cerco|guardo)){ENDS}"
        ),
        likely=rf"\b{_LET_ME} {_FETCH}|{OPENS}{_A_WHILE}{ENDS}",
        errand=rf"\bdevo (?:andare a )?{_FETCH}",
        padding=rf"{_A_WHILE}|per (?:favore|cortesia)|vediamo|mi faccia pensare",
    ),
    Verdicts(
        yes=r"sì|sí|^si|affermativo",
        assent=(
            r"certo|certamente|esatto|esattamente|giusto|corretto|ok|okay|bene|benissimo|perfetto"
            r"|d'accordo|assolutamente|confermo|volentieri|proprio così|sono io"
        ),
        no=r"no|negativo|sbagliat[oa]|errat[oa]|per niente|non (è|va) (giusto|corretto|bene|così)",
        negation=r"non|mai",
        unsure=(
            r"non (\w+ ){0,2}(so|saprei|ricordo|capisco|capito|sicur[oa]|sento|sentito)|boh|forse"
            r"|nessuna idea|quasi|cosa|come|^scusi$|ripet\w+|aspetti|un attimo"
        ),
        opening_no=r"no\b",
        idioms=r"non c'è problema|perché no|come no|non mi dispiace|nessun problema",
        not_a_no=r"non cambia (niente|nulla)",
        reservation=r"ma(?! (sì|certo))|però|tranne",
        retraction=r"(?:anzi|cioè|volevo dire|scusi|aspetti)\b(?=.*\b(?:sì|no)\b)",
    ),
    Questions(
        prompt=r"dica|dimmi|scelga|scegli|indichi",
        request=(
            r"per (favore|cortesia)|prego|dica|dimmi|mi dia|dammi|indichi|inserisca|digiti|legga"
            r"|detti|fornisca|mi serve"
        ),
        yes_or_no=(
            r"(^|[,:;] )(è|era|vuole|vuoi|desidera|devo|ha detto)\b"
            r"|\b(giusto|corretto|esatto|vero)\?\W*$"
        ),
        length=r"(?<!\d a )(?<!\d o )(?<![\d-])(\d\d?) cifre\b",
        letters=r"lettere",
        a_value=r"numer[oi]|codice|cap|nome|cognome|e-?mail|data|indirizzo|lettere",
        joiners=r"o|oppure|e(?!-)|poi|seguito da",
        subjects={
            "email": r"e-?mail|mail|posta elettronica",
            "birth date": r"data di nascita|è nat[oa]",
            "card": r"numero d(i|ella) (sua )?carta di (credito|debito)",
            "numeric code": r"codice (postale|di (sicurezza|verifica))|cap|pin|prefisso",
            "code": r"codice|riferimento|targa|iban",
            "number": r"numer[oi]|cifre",
            "spelling": r"spelling|compitare|lettera per lettera|si scrive",
        },
        not_understood=(
            r"\bnon (l'|la |ti )?(ho |riesco a )(ben )?(capit|sentit|capir|sentir)"
            r"|\bnon (la )?capisco|\b(può|puoi|potrebbe) ripeter(e|lo)(,? per favore)?\?"
        ),
        again=r"di nuovo|ancora una volta|ripet\w+|riproviamo|ancora (lì|in linea)",
    ),
    Numbers(
        ambiguous={"sei": 6},
        repeats={"doppio": "double", "triplo": "triple"},
        corrections=word_set("no scusi scusa anzi"),
    ),
)
