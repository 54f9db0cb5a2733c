"""The word lists for German."""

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

_UNIT = r"(?:moment(?:chen)?|augenblick|sekunden?|minuten?)\b"
_A_WHILE = (
    rf"(?:eine?n?|ne|nen|ein paar|\d+|zwei|drei|vier|fünf|zehn) (?:kleinen? |kurzen? )?{_UNIT}"
)
_BRIEFLY = r"(?: (?:das|es|sie|ihn|mal|kurz|eben|schnell|gerade|noch|erst|bitte))*"
_FETCH = r"(?:nach)?(?:schauen|sehen|gucken|suchen|holen|prüfen)\b"
_I_FETCH = rf"ich (?:schaue?|sehe?|gucke?|suche?|hole?){_BRIEFLY}"

GERMAN = WordLists(
    "de",
    Endings(
        hesitations=word_set("äh ähm öh öhm ehm eh ah"),
        never_last=word_set(
            "und aber weil dass sondern ob mein meinen meinem meiner unsere einem zum zur vom im "
            "beim doppel bindestrich"
        ),
        # Most prepositions also end a sentence, as part of its verb: "Ich rufe wieder an."
        seldom_last=word_set(
            "oder der die den dem eine einen meine ihre für von wegen in ich also wenn lautet "
            "nämlich bräuchte punkt"
        ),
        second_thoughts=word_set("entschuldigung moment quatsch sorry meine"),
        whole_answers=word_set(
            "ja nein nee doch genau ok okay danke stopp hilfe richtig stimmt gerne tschüss"
        ),
        opener=(
            r"(?:(?:oh|ach|nein) )?(?:entschuldigung|entschuldigen sie|verzeihung|sorry"
            r"|moment(?: mal)?|warten? (?:sie|mal)|hören sie)"
        ),
    ),
    Overlaps(
        backchannels=word_set(
            f"{HUMS} äh ähm ja jaja jo jawohl genau gut sehr alles klar ach so achso ich verstehe "
            "verstanden richtig stimmt prima super toll schön perfekt natürlich in ordnung danke "
            "vielen dank hallo guten tag morgen abend"
        ),
        objections=word_set(
            "nein nee nö nicht kein keine stopp stop halt warte warten moment entschuldigung "
            "verzeihung was wie aber falsch hilfe wiederholen nochmal abbrechen stornieren "
            "mitarbeiter mitarbeiterin berater mensch menschen person"
        ),
        agreements=word_set("ja jawohl genau richtig stimmt"),
        noises=word_set("ähem hust räusper"),
    ),
    Stalls(
        plain=(
            rf"\b(?:geben sie mir|gib mir|warten sie|warte|nur|ich brauche){_BRIEFLY} {_A_WHILE}"
            rf"|{OPENS}(?:bitte )?(?:eine?n? )?(?:kleinen? )?{_UNIT}(?: mal| noch)?"
            rf"(?= bitte|{ENDS})|{OPENS}(?:warten sie|warte|bleiben sie dran){_BRIEFLY}{ENDS}"
            rf"|\b(?:{_I_FETCH}(?: nach)?|(?:ich muss|lassen sie mich){_BRIEFLY} {_FETCH}"
            rf"|(?:ich )?bin gleich (?:wieder da|zurück)){ENDS}"
        ),
        likely=(
            rf"\bich (?:schaue?|gucke?|hole?) (?:mal|kurz|eben|schnell)\b|{OPENS}{_A_WHILE}{ENDS}"
        ),
        errand=rf"\bich muss (?:\w+ ){{0,5}}{_FETCH}",
        padding=rf"{_A_WHILE}|bitte|mal (?:sehen|schauen)|lassen sie mich überlegen",
    ),
    Verdicts(
        yes=r"ja|jawohl|jo|jep|jap|^doch",
        assent=(
            r"genau|richtig|stimmt|korrekt|ok|okay|gut|passt|perfekt|klar|sicher|natürlich|gerne?"
            r"|einverstanden|selbstverständlich|in ordnung|das bin ich"
        ),
        no=r"nein|nee?|nö|falsch|negativ|stimmt (\w+ )?nicht|nicht (richtig|korrekt|ganz)",
        negation=r"nicht|nie|niemals|keine?[nmrs]?|keinesfalls",
        unsure=(
            r"(weiß|weiss|verstehe|erinnere) (\w+ ){0,2}nicht|nicht (\w+ )?(sicher|verstanden)"
            r"|keine ahnung|vielleicht|fast|was|wie bitte|wiederhol\w+|moment|^ist (das|es)"
        ),
        opening_no=r"(nein|nee)\b",
        idioms=r"kein (problem|thema)|warum nicht|nichts dagegen",
        not_a_no=r"keine änderung(en)?|nicht wahr$",
        reservation=r"aber(?! (ja|sicher|gerne?|natürlich))|außer",
        retraction=r"(?:ich meine|entschuldigung|quatsch|äh|moment)\b(?=.*\b(?:ja|nein)\b)",
    ),
    Questions(
        prompt=r"sagen sie|wählen sie|nennen sie",
        request=r"bitte|(sagen|nennen|geben|lesen|buchstabieren) sie|(brauche|benötige) ihren?",
        yes_or_no=(
            r"(^|[,:;] )(ist|war|sind|soll|lautet|stimmt|möchten sie|wollen sie|sie sagten)\b"
            r"|\b(richtig|korrekt)\?\W*$"
        ),
        length=r"(?<!bis )(?<!oder )(?<![\d-])(\d\d?)(?: ziffern| stellen|[ -]?stellige[nrs]?)\b",
        letters=r"buchstaben",
        a_value=r"\w*nummer|\w*code|postleitzahl|\w*namen?|e-?mail|\w*datum|adresse|buchstaben",
        joiners=r"oder|und|dann|gefolgt von",
        subjects={
            "email": r"e-?mail\w*|mailadresse",
            "birth date": r"geburtsdatum|geburtstag|geboren",
            "card": r"kreditkartennummer",
            "numeric code": (
                r"postleitzahl|(sicherheits|bestätigungs)code|prüfziffer|pin|durchwahl|vorwahl"
            ),
            "code": r"\w*code|\w*kennzeichen|aktenzeichen|referenz|iban",
            "number": r"\w*nummer|ziffern?",
            "spelling": r"buchstabier\w+|schreibt (man|sich)",
        },
        not_understood=(
            r"\b(ich habe|habe ich|ich konnte|konnte ich|ich kann) (\w+ ){0,3}nicht (\w+ )?"
            r"(verstanden|verstehen|gehört|hören)|\bich verstehe (sie |das )?(leider )?nicht"
            r"|\bkönn(t)?en sie das (bitte )?(noch einmal )?wiederholen\?"
        ),
        again=r"noch einmal|nochmals?|erneut|wiederhol\w+|noch (da|dran)",
    ),
    Numbers(
        more={"zwo": 2, "hundert": 100},
        repeats={"doppel": "double", "zweimal": "double", "dreimal": "triple"},
        corrections=word_set("nein nee entschuldigung quatsch sorry"),
    ),
)
