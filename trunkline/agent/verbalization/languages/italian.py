"""Italian."""

import re
from collections.abc import Sequence

from trunkline.agent.verbalization.grammar import DASH, Grammar, Rule, before, ends_with, table

_BEFORE_A_RANGE = "da|dal|dall[ae]|al|alle|il|ore|[tf]ra (?:le|i)"
_BEFORE_AN_ESTIMATE = "di|del|in|entro|tra|fra|per|a|dopo|ogni|circa"


class Italian(Grammar):
    """Italian, whose articles are elided before "otto" and "undici"."""

    and_ = and_cents = "e"
    to, from_weekday, to_weekday = "a", "dal", "al"
    to_time = at_time = "alle"
    to_day, out_of, per, by, percent, minus = "al", "su", "al", "per", "per cento", "meno"
    comma, point, number_sign, and_a_half = "virgola", "punto", "numero", "e mezzo"
    always = "ventiquattro ore su ventiquattro, sette giorni su sette"
    date_form, year_form = "{days} {month}", " {year}"
    times, comparisons = "per", {"<": "meno di", ">": "più di", "=": "uguale a"}
    signs = table("@ = chiocciola; . = punto; _ = trattino basso; - = trattino; / = barra; + = più")
    abbreviations = table(
        "sig. = signor; sig.ra = signora; dott. = dottor; dott.ssa = dottoressa; dr. = dottor; "
        "prof. = professor; avv. = avvocato; ing. = ingegner; ecc. = eccetera; es. = esempio; "
        "p. es. = per esempio; ca. = circa; n. = numero #; n° = numero; nr. = numero; "
        "tel. = telefono; rif. = riferimento; pag. = pagina; art. = articolo; int. = interno; "
        "p.zza = piazza; v.le = viale; c.so = corso; S.p.A. = S P A; S.r.l. = S R L"
    )
    currencies = table(
        "USD = dollaro/dollari, centesimo/centesimi; EUR = euro; CHF = franco/franchi; "
        "GBP = sterlina/sterline, penny/pence"
    )
    scales = table(
        "mila = mila; mln = milione/milioni; milione = milione/milioni; milioni = milione/milioni; "
        "mld = miliardo/miliardi; miliardi = miliardo/miliardi"
    )
    fractions = table(
        "1/2 = mezzo/mezza; 1/3 = un terzo; 2/3 = due terzi; 1/4 = un quarto; 3/4 = tre quarti"
    )
    own_units = table("gg = giorno/giorni; pz = pezzo/pezzi; Mbps = megabit al secondo")

    between, other_joiners = "(?:tra|fra) (?:le|il|i)", "o|e il"
    periods = "mese|anno|settimana|giorno|ora|notte|persona|pezzo"
    names_an_id = (
        "pin|codice(?: \\w+)?|cifre|cap|interno|telefono"
        "|numero(?! di \\w+i\\b)(?: d[i'] ?\\w+| verde)?"
        "|(?:termina|finisce|terminante) (?:con|in|per)"
    )
    may_name_an_id = (
        "ordin[ei]|riferimento|conto|fattura|prenotazione|carta|volo|pratica|ticket|spedizione"
        "|errore|chiami il|chiamare il"
    )
    is_ = "(?:è|sono|era|sarà)(?: il)?"
    labels = "opzione|prema|premere|digiti|tasto|numero|passo|binario|camera|stanza|il|dal|al"
    function_words = (
        "di|del|della|dei|delle|da|dal|dalle|a|al|alla|alle|e|ed|o|oppure|in|con|senza|per|su|che"
        "|se|è|sono|ha|sarà|il|la|le|i|gli|lo|più|meno|ma|non|tra|fra|entro|come|arriva|parte|scade"
        "|viene|risulta|contiene|deve|si|ci|mi|oggi|domani|ieri"
    )
    plural = r"\w{2,}[ie]"
    count_nouns = "unità|articoli|pezzi|punti|euro|dollari|giorni|ore|minuti|volte"
    feminine = (
        r"(?!(?:problema|sistema|programma|tema)$)"
        r"(?:\w+(?:a|à|[sz]ione)|notte|chiave|parte|classe|foto|auto|rete|ore)"
    )
    streets = "via|viale|piazza|corso"
    measures = "tazz[ae]|chil[oi]|litr[oi]|or[ae]|pollic[ei]|cucchia\\w+|di|del|della|dei"
    before_date = "il|dal|al|del|l'|dall'|all'|data|giorno"
    before_score, after_score = "passo|pagina|(?:valutazione|voto)(?: di)?", "stelle"
    before_expiry = "(?:scade|scadenza)(?: a| è| il| nel)?"
    before_time, day_suffix, not_months = "alle|dalle|le|ore", "[º°]", "set di "
    ordinal_suffix = r"[ºª]|°(?= [a-z])(?! (?:di|in|e|a)\b)"
    never_words = "(?i:lun|mer|gio|ven|sab)"

    def own_rules(self) -> Sequence[Rule]:
        return [
            Rule(rf"(?<=[tf]ra le )(\d\d?(?:[.:]\d\d)?){DASH}(?=\d)", _between_hours),
            Rule(rf"(?<![\w.,:/-])(\d{{1,3}}){DASH}(?=\d{{1,3}} ([a-z]+))", _start_of_range),
            Rule(rf"(?<=alle )(\d\d?(?:\.\d\d)?){DASH}(?=\d)", _first_hour),
            Rule(r"\b(24|7) ?(h|gg?)? ?/ ?\1\b", _around_the_clock),
        ]

    def finishing_rules(self) -> Sequence[Rule]:
        return [
            Rule(r"\b([Ii]l|[Dd]al|[Aa]l|[Dd]el|[Nn]el) (?=ott[oa]|undic|uno\b)", _elided_article),
            Rule(r"\bun' |\bmezza (?=ora\b)", _elided_one),
            Rule(r"\b([Dd]all|[Aa]ll|[Ll])e (?=un[oa]\b)un[oa]", _one_o_clock),
            Rule(r"\bal (?=(?:anno|ora|settimana|notte|persona|domenica)\b)", _agreeing_al),
        ]

    def cardinal(self, number: int) -> str:
        return _respelled(super().cardinal(number))

    def count(self, number: int, noun: str, before: str = "") -> str:
        if number != 1:
            return re.sub("uno(?= mili)", "un", self.cardinal(number))
        if self.is_feminine(noun):
            return "un'" if noun[0] in "aeiou" else "una"
        return "uno" if re.match("s[^aeiou]|z|gn|ps|x", noun) else "un"

    def ordinal(self, number: int, suffix: str = "", noun: str = "", before: str = "") -> str:
        words = _respelled(super().ordinal(number))
        return f"{words[:-1]}a" if suffix == "ª" else words

    def time(self, hour: int, minute: int, half: str, before: str) -> str:
        hour = hour % 12 + 12 * (half == "p") if half else hour
        return ("una" if hour == 1 else self.cardinal(hour)) + f" e {self.cardinal(minute)}" * bool(
            minute
        )

    def of_millions(self, noun: str) -> str:
        return f"di {noun}"


def _respelled(words: str) -> str:
    """num2words drops the "i" of "diciotto" from 118 on."""
    return words.replace("dicott", "diciott")


def _start_of_range(g: Italian, m: re.Match[str]) -> str | None:
    """A range is "da tre a cinque", but "entro tre-cinque" after a word that takes no "a"."""
    if m[2] in g.month_names or ends_with(before(m), _BEFORE_A_RANGE):
        return None
    if ends_with(before(m), _BEFORE_AN_ESTIMATE):
        return f"{g.cardinal(int(m[1]))}-"
    return f"da {m[0]}"


def _between_hours(g: Italian, m: re.Match[str]) -> str:
    return f"{m[1]} e le "


def _first_hour(g: Italian, m: re.Match[str]) -> str:
    return f"{m[1]} alle "


def _around_the_clock(g: Italian, m: re.Match[str]) -> str | None:
    if m[1] == "7" and ends_with(before(m), g.before_date):
        return None
    return f"{m[1]} {'ore' if m[1] == '24' else 'giorni'} su {m[1]}"


def _elided_article(g: Italian, m: re.Match[str]) -> str:
    return "l'" if m[1].lower() == "il" else f"{m[1]}l'"


def _elided_one(g: Italian, m: re.Match[str]) -> str:
    return f"{m[0][:-2]}'"


def _one_o_clock(g: Italian, m: re.Match[str]) -> str:
    return f"{m[1]}'una"


def _agreeing_al(g: Italian, m: re.Match[str]) -> str:
    return {"a": "all'", "o": "all'", "d": "alla "}.get(m.string[m.end()], "a ")
