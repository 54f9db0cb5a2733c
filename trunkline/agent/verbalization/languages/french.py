"""French. Belgium and Switzerland have their own words for 70 and 90."""

import re
from collections.abc import Sequence

from trunkline.agent.verbalization.grammar import Grammar, Rule, table

_TEENS = table(
    "dix = ; onze =  et un; douze = -deux; treize = -trois; quatorze = -quatre; quinze = -cinq; "
    "seize = -six; dix-sept = -sept; dix-huit = -huit; dix-neuf = -neuf"
)


class French(Grammar):
    """French, which reads phone numbers in pairs."""

    and_ = and_cents = "et"
    to = to_time = at_time = "à"
    to_day = to_weekday = "au"
    from_weekday = "du"
    out_of, per, by, percent, minus = "sur", "par", "sur", "pour cent", "moins"
    comma, point, number_sign, and_a_half = "virgule", "point", "numéro", "et demi"
    always = "vingt-quatre heures sur vingt-quatre, sept jours sur sept"
    date_form, year_form = "{days} {month}", " {year}"
    times, comparisons = "fois", {"<": "moins de", ">": "plus de", "=": "égale"}
    signs = table("@ = arobase; . = point; _ = tiret bas; - = tiret; / = slash; + = plus")
    letters = table("Y = i grec")
    abbreviations = table(
        "M. = monsieur; MM. = messieurs; Mme = madame; Mlle = mademoiselle; Dr = docteur; "
        "Pr = professeur; St = Saint; Ste = Sainte; av. = avenue; bd = boulevard; bât. = bâtiment; "
        "apt = appartement; appt = appartement; env. = environ; p. ex. = par exemple; "
        "etc. = et cetera; n° = numéro; nº = numéro; tél. = téléphone; réf. = référence; "
        "max. = maximum; rdv = rendez-vous; RDV = rendez-vous; c.-à-d. = c'est-à-dire"
    )
    currencies = table(
        "USD = dollar/dollars, cent/cents; EUR = euro/euros, centime/centimes; "
        "GBP = livre sterling/livres sterling, penny/pence; CHF = franc/francs, centime/centimes"
    )
    scales = table(
        "k = mille; M = million/millions; million = million/millions; millions = million/millions; "
        "Md = milliard/milliards; milliard = milliard/milliards; milliards = milliard/milliards"
    )
    fractions = table(
        "1/2 = un demi/une demi; 1/3 = un tiers; 2/3 = deux tiers; 1/4 = un quart; "
        "3/4 = trois quarts"
    )
    own_units = table(
        "Go = gigaoctet/gigaoctets; Mo = mégaoctet/mégaoctets; To = téraoctet/téraoctets; "
        "j = jour/jours; Mbit/s = mégabit par seconde/mégabits par seconde"
    )

    between, other_joiners = "entre", "ou|et le"
    periods = "mois|an|semaine|jour|heure|nuit|personne|unité"
    names_an_id = (
        "pin|code(?: postal| secret)?|chiffres|identifiant|poste|numéro(?: de \\w+| client)?"
        "|(?:termin|finiss|finit)\\w* par|téléphone"
    )
    may_name_an_id = (
        "commandes?|référence|compte|facture|réservation|carte|vol|dossier|contrat|ticket|colis"
        "|erreur"
    )
    is_ = "(?:est|sont|était|sera)(?: le)?"
    labels = "option|tapez|touche|appuyez sur|numéro|étape|porte|chambre|salle|ligne|le|du|au|la"
    function_words = (
        "de|d|du|des|à|au|aux|et|ou|en|avec|sans|pour|par|sur|dans|que|qui|si|est|sont|a|ont|sera"
        "|le|la|les|l|vous|nous|plus|moins|mais|puis|depuis|vers|après|dès|sous|rue|avenue|place"
    )
    plural = r"\w{2,}[sx]"
    count_nouns = "unités|articles|pièces|points|euros|dollars|jours|heures|minutes|fois"
    feminine = (
        r"(?!(?:musée|lycée|côté|été|magazine|service|code)s?$)"
        r"(?:\w+(?:[st]ion|té|ure|[ae]nce|[et]tte|ine|ée|ise|nde|ie|lle|nne|aison|sse|ière)"
        r"|minute|nuit|pièce|place|chambre|carte|ligne|offre|page|boîte|table|lampe|paire|livre"
        r"|étoile|tonne|tentative|clé|photo|erreur|demande|réponse|boutique|option|foi|nuitée)s?"
    )
    measures = "tasses?|kilos?|litres?|heures?|pouces?|cuillères?|journées?|tarif|de|du|des|d"
    before_date = "le|du|au|date"
    before_score, after_score = "étape|page|notée?|note(?: de)?", "étoiles"
    before_expiry = "(?:expire|expiration)(?: en| est| le)?"
    after_time, day_suffix = "heures?|h", "er"
    ordinal_suffix = "ers?|ères?|res?|èmes?|emes?|es?|ᵉʳ?|nde?"
    more_months = {"jan": 1, "fév": 2, "sep": 9}
    never_words = "(?i:lun|ven|janv|févr|avr|juil|déc)"

    def own_rules(self) -> Sequence[Rule]:
        return [
            Rule(r"\b(24|7) ?([hj]) ?/ ?\1\b", _around_the_clock),
            Rule(r"(?<![\w.,])(\d{1,4}) ?€ ?(\d\d)\b(?![.,]\d| ?[€%])", _cents_after_the_sign),
        ]

    def finishing_rules(self) -> Sequence[Rule]:
        return [Rule(rf"\ble (?=(?:{'|'.join(self.months.values())}) deux mille)", _in_a_month)]

    def cardinal(self, number: int) -> str:
        return self._regional(super().cardinal(number))

    def count(self, number: int, noun: str, before: str = "") -> str:
        words = self.cardinal(number)
        return re.sub(r"\bun$", "une", words) if self.is_feminine(noun) else words

    def ordinal(self, number: int, suffix: str = "", noun: str = "", before: str = "") -> str:
        if number == 1:
            return "première" if "re" in suffix else "premier"
        if suffix.startswith("nd"):
            return f"seco{suffix}"
        return re.sub("(?<=vingt|.cent)sième", "ième", super().ordinal(number))

    def time(self, hour: int, minute: int, half: str, before: str) -> str:
        hour = hour % 12 + 12 * (half == "p") if half else hour
        hours = f"{self.count(hour, 'heure')} heure{'s' * (hour > 1)}" if hour else "minuit"
        return f"{hours} {self.count(minute, 'minute')}" if minute else hours

    def digits(self, digits: str) -> str:
        pair = len(digits) == 2 and int(digits[0])
        return self.cardinal(int(digits)) if pair else super().digits(digits)

    def of_millions(self, noun: str) -> str:
        return f"d'{noun}" if noun[0] in "aeéiou" else f"de {noun}"

    def _regional(self, words: str) -> str:
        if self.region not in ("BE", "CH"):
            return words
        return re.sub(
            r"(soixante|quatre-vingt)(?:-| et )(dix-\w+|dix|\w+ze)",
            lambda m: ("septante" if m[1] == "soixante" else "nonante") + _TEENS[m[2]],
            words,
        )


def _in_a_month(g: French, m: re.Match[str]) -> str:
    return "en "


def _around_the_clock(g: French, m: re.Match[str]) -> str:
    return f"{m[1]} {'heures' if m[2] == 'h' else 'jours'} sur {m[1]}"


def _cents_after_the_sign(g: French, m: re.Match[str]) -> str:
    return f"{m[1]},{m[2]} €"
