"""German. The case of an ordinal or of "ein" is taken from the words before it."""

import re
from collections.abc import Sequence

from num2words import num2words

from trunkline.agent.verbalization.grammar import (
    DASH,
    Grammar,
    Rule,
    after,
    before,
    ends_with,
    table,
)
from trunkline.agent.verbalization.rules import calendar

_DATIVE = "in|an|auf|mit|nach|vor|seit|von|bei|zu|aus|ab|unter|innerhalb|binnen"
_ACCUSATIVE = "für|um|ohne|über|haben?|hat|dauert|kostet|beträgt|erhalten|bekommen|gibt es|warten"
_ROUGHLY = "(?: (?:etwa|circa|nur|noch|knapp|rund|mindestens|höchstens|maximal))*"
_NEUTER = r"\w*(?:jahr|paket|stück|gerät|zimmer|kind|ticket|konto|mal|gramm|byte|prozent|pfund|ukt)"
_WEEKDAY = r"(?:\w+tag|mittwoch|(?:mo|di|mi|do|fr|sa|so)\.?)"
_WEAK = (
    rf"am|im|vom|zum|zur|beim|dem|den|des|ab|bis|seit|(?:{_DATIVE}) (?:der|ihrer|unserer)"
    rf"|(?:ihr|unser|jed|dies)e[mns]|(?:ab|bis) {_WEEKDAY}|\w+ten (?:und|oder)"
    r"|\w+ten bis"
)


class German(Grammar):
    """German, which writes an ordinal with a full stop."""

    and_ = and_cents = "und"
    to = to_time = to_day = to_weekday = "bis"
    at_time, out_of, per, by, percent, minus = "um", "von", "pro", "mal", "Prozent", "minus"
    comma, point, number_sign, always = "Komma", "Punkt", "Nummer", "rund um die Uhr"
    date_form, year_form = "{days} {month}", " {year}"
    times, comparisons = "mal", {"<": "unter", ">": "über", "=": "gleich"}
    signs = table("@ = at; . = Punkt; _ = Unterstrich; - = Bindestrich; / = Schrägstrich; + = plus")
    abbreviations = table(
        "z. B. = zum Beispiel; d. h. = das heißt; u. a. = unter anderem; i. d. R. = in der Regel; "
        "u. U. = unter Umständen; z. T. = zum Teil; ca. = circa; bzw. = beziehungsweise; "
        "usw. = und so weiter; etc. = et cetera; ggf. = gegebenenfalls; evtl. = eventuell; "
        "inkl. = inklusive; exkl. = exklusive; zzgl. = zuzüglich; bzgl. = bezüglich; gem. = gemäß; "
        "MwSt. = Mehrwertsteuer; MwSt = Mehrwertsteuer; Nr. = Nummer; Tel. = Telefon; "
        "Dr. = Doktor; Prof. = Professor; Hr. = Herr; Hrn. = Herrn; Fr. = Frau; St. = Sankt; "
        "Str. = Straße; max. = maximal; mind. = mindestens; Abs. = Absatz; Abt. = Abteilung; "
        "PLZ = Postleitzahl; OG = Obergeschoss; § = Paragraf"
    )
    currencies = table(
        "USD = Dollar, Cent; EUR = Euro; GBP = Pfund, Penny/Pence; CHF = Franken, Rappen"
    )
    scales = table(
        "Tsd. = tausend; Mio. = Million/Millionen; Mio = Million/Millionen; "
        "Million = Million/Millionen; Millionen = Million/Millionen; Mrd. = Milliarde/Milliarden; "
        "Milliarden = Milliarde/Milliarden"
    )
    fractions = table(
        "1/2 = ein halbes/eine halbe; 1/3 = ein Drittel; 2/3 = zwei Drittel; 1/4 = ein Viertel; "
        "3/4 = drei Viertel"
    )
    own_units = table(
        "Std = Stunde/Stunden; Min = Minute/Minuten; Sek = Sekunde/Sekunden; Stk = Stück; "
        "Mio = Million/Millionen; Mrd = Milliarde/Milliarden; ct = Cent; "
        "Mbit/s = Megabit pro Sekunde; Pers = Person/Personen"
    )

    between, other_joiners = "zwischen(?: dem)?", "oder|bis zum|und dem"
    periods = "Monat|Jahr|Woche|Tag|Stunde|Nacht|Person|Stück"
    names_an_id = (
        r"pin|tan|\w*code|\w*nummer|\w*ziffern|stellen|postleitzahl|durchwahl|kennwort|endung"
        r"|telefon|\w*zeichen|endet (?:auf|mit)|(?<=\w )endend auf"
    )
    may_name_an_id = (
        "bestellung|auftrag|rechnung|konto|buchung|karte|flug|vorgang|ticket|sendung|vertrag|fehler"
    )
    is_ = "(?:ist|sind|lautet|lauten|war)(?: die)?"
    labels = "option|taste|die|nummer|schritt|gleis|zimmer|raum|platz|punkt|absatz|\\w*straße"
    function_words = "Sie|Ihr\\w*"
    plural = "(?!)"
    count_nouns = (
        r"stück|einheiten|artikel|\w*punkten?|euro|franken|\w*tagen?|stunden|minuten|kunden"
        r"|personen|\w*metern?|exemplare"
    )
    feminine = r"\w+(?:e|ung|heit|keit|ion|tät|schaft)|\w*(?:nacht|person|nachricht|nummer|gebühr)"
    measures = "Tassen?|Liter|Stunden?|Zoll|Kilo|Jahr|Tabletten?|der|des"
    before_date = "am|vom|zum|bis|ab|seit|den|dem|der|datum"
    before_weekday = "am|jeden|nächsten"
    before_score, after_score = "schritt|seite|bewertung", "Sternen?"
    before_expiry = "gültig bis|läuft(?: im| am)?|ablaufdatum(?: ist)?"
    before_time, after_time, day_suffix = "um|gegen", "Uhr", r"\."
    ordinal_suffix = r"\.(?= \w)"
    more_months = {"mär": 3, "mrz": 3, "sep": 9, "jun": 6, "jul": 7, "januar": 1, "jänner": 1}
    never_words = "Mo|Di|Mi|Do|Sa|Okt|Dez"

    def own_rules(self) -> Sequence[Rule]:
        return [
            Rule(r"\b([\w-]+?)(str|[Nn]r)\.", _end_of_compound),
            Rule(rf"(?<![\w.])(\d\d?\.(?:\d\d?\.)?){DASH}(?=\d\d?\.(?: |\d\d?\.))", _first_day),
            Rule(r"(?<![\w.])(\d\d?)\.(?= (?:bis|und)(?: zum)? \d\d?\.\d\d?\.)", _day_alone),
            Rule(r"(?<![\w.])(\d\d?)\.(\d\d?)\.(?! ?\d\d\d\d|\d)", _short_date),
            Rule(r"(?<![\w.,])(\d{1,3})\.$", _last_ordinal),
            Rule(r"(?<![\w.,])1(?:x|-?mal)\b", _once),
            Rule(r"\bFr\. ?(?=[\d']+\.(?:[-\u2013]|\d\d(?![.\d]| Uhr)))", _francs),
            Rule(r"(?<=\d)x(?= [^\W\d])", _times),
        ]

    def finishing_rules(self) -> Sequence[Rule]:
        return [
            Rule(r"\beins (?=bis \w+ (?!Uhr)[A-ZÄÖÜ])", _one_in_a_range),
            Rule(rf"\bam (?=(?:{'|'.join(self.months.values())}) zweitausend)", _in_a_month),
        ]

    def cardinal(self, number: int) -> str:
        return super().cardinal(number).replace("einstausend", "eintausend")

    def count(self, number: int, noun: str, before: str = "") -> str:
        if number != 1:
            return self.cardinal(number)
        if noun in ("Uhr", "Prozent"):
            return "ein"
        dative = ends_with(before, f"(?:{_DATIVE}){_ROUGHLY}")
        if self.is_feminine(noun) and not re.fullmatch(_NEUTER, noun, re.I):
            return "einer" if dative else "eine"
        accusative = ends_with(before, f"(?:{_ACCUSATIVE})(?: Sie)?{_ROUGHLY}")
        masculine = not re.fullmatch(_NEUTER, noun, re.I)
        return "einem" if dative else "einen" if accusative and masculine else "ein"

    def ordinal(self, number: int, suffix: str = "", noun: str = "", before: str = "") -> str:
        words = super().ordinal(number)
        if ends_with(before, _WEAK):
            return f"{words}n"
        if ends_with(before, "der|die|das|ihre|unsere|jede[rs]?") or self.is_feminine(noun):
            return words
        return words + ("s" if re.fullmatch(f"{_NEUTER}|obergeschoss", noun, re.I) else "r")

    def year(self, number: int) -> str:
        return str(num2words(number, lang="de", to="year"))

    def day(self, number: int, before: str) -> str:
        article = "dem " * ends_with(before, f"(?:am|vom|zum) {_WEEKDAY}")
        return article + self.ordinal(number, before=before + article)

    def time(self, hour: int, minute: int, half: str, before: str) -> str:
        hour = hour % 12 + 12 * (half == "p") if half else hour
        return f"{self.count(hour, 'Uhr')} Uhr" + f" {self.cardinal(minute)}" * bool(minute)

    def decimals(self, digits: str) -> str:
        return self.each_digit(digits)

    def fraction(self, whole: int | None, top: int, bottom: int, noun: str) -> str:
        if whole is not None and (top, bottom) == (1, 2):
            return f"{self.count(whole, '')}einhalb"
        if (top, bottom) == (1, 2) and noun in ("", "Liter", "Tag", "Zoll"):
            return "ein halber" if noun else "ein halb"
        return super().fraction(whole, top, bottom, noun)

    def is_noun(self, word: str) -> bool:
        return word[:1].isupper() and not re.fullmatch(self.function_words, word)


def _end_of_compound(g: German, m: re.Match[str]) -> str:
    return m[1] + ("straße" if m[2] == "str" else "nummer")


def _first_day(g: German, m: re.Match[str]) -> str:
    return f"{m[1]} {'und' if ends_with(before(m), g.between) else 'bis'} "


def _day_alone(g: German, m: re.Match[str]) -> str:
    return g.day(int(m[1]), before(m))


def _short_date(g: German, m: re.Match[str]) -> str | None:
    """At the end of a sentence, "Version 2.5." looks the same."""
    dated = after(m) or ends_with(before(m), f"{g.before_date}|{_WEEKDAY}")
    return calendar.say_date(g, int(m[1]), int(m[2]), None, before(m)) if dated else None


def _last_ordinal(g: German, m: re.Match[str]) -> str | None:
    return g.day(int(m[1]), before(m)) if ends_with(before(m), "am|vom|zum|dem|den") else None


def _francs(g: German, m: re.Match[str]) -> str | None:
    return "CHF " if g.region == "CH" else None


def _one_in_a_range(g: German, m: re.Match[str]) -> str:
    return "ein "


def _in_a_month(g: German, m: re.Match[str]) -> str:
    return "im "


def _once(g: German, m: re.Match[str]) -> str:
    return "einmal"


def _times(g: German, m: re.Match[str]) -> str:
    return " mal"
