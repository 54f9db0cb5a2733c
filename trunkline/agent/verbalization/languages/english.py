"""English. Without a region it is American."""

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
from trunkline.agent.verbalization.languages import english_addresses

_AMERICAN = ("", "US", "PH", "PR")
_ZONES = table("E = Eastern; C = Central; M = Mountain; P = Pacific")
_ORDERS_AS_A_VERB = (
    r"(?:i|you|we|they|to|can|could|may|must|should|will|would|ll|please|also|just|only|not|n't)"
    r" (?:pre-?|re-?)?(?:order|book|call|invoice)"
)


class English(Grammar):
    """English, whose regions differ in the order of dates and in the name of Z."""

    and_ = and_cents = "and"
    to = to_time = to_day = to_weekday = "to"
    at_time, out_of, per, by, percent, minus = "at", "out of", "per", "by", "percent", "minus"
    comma = point = "point"
    number_sign, always, and_a_half = "number", "twenty-four seven", "and a half"
    year_form = ", {year}"
    times, comparisons = "times", {"<": "less than", ">": "more than", "=": "equals"}
    signs = table("@ = at; . = dot; _ = underscore; - = dash; / = slash; + = plus")
    abbreviations = table(
        "approx. = approximately; approx = approximately; e.g. = for example; i.e. = that is; "
        "etc. = et cetera; vs. = versus; vs = versus; Inc. = Incorporated; Ltd. = Limited; "
        "Ltd = Limited; Corp. = Corporation; Co. = Company; Bros. = Brothers; dept. = department; "
        "Jr. = Junior; Sr. = Senior; Prof. = Professor; Mt. = Mount; no. = number #; "
        "ext. = extension; ext = extension #; tel. = telephone; acct. = account; qty = quantity; "
        "ref. = reference; appt. = appointment; appt = appointment; incl. = including; "
        "excl. = excluding; est. = estimated; attn = attention; w/ = with; w/o = without; "
        "and/or = and or; N/A = not applicable; M-F = Monday to Friday; ~ = about #; № = number; "
        "401(k) = four oh one K; 401k = four oh one K; 1080p = ten eighty P; "
        "pcm = per calendar month"
    )
    currencies = table(
        "USD = dollar/dollars, cent/cents; EUR = euro/euros; GBP = pound/pounds, penny/pence; "
        "INR = rupee/rupees, paisa/paise; JPY = yen"
    )
    scales = table(
        "k = thousand; K = thousand; thousand = thousand; m = million; M = million; "
        "million = million; B = billion; bn = billion; billion = billion; trillion = trillion"
    )
    fractions = table(
        "1/2 = one half; 1/3 = one third; 2/3 = two thirds; 1/4 = one quarter; 3/4 = three quarters"
    )
    own_units = table(
        "hr = hour/hours; hrs = hour/hours; mins = minute/minutes; sec = second/seconds; "
        "secs = second/seconds; yr = year/years; yrs = year/years; mo = month/months; "
        "mos = month/months; "
        "wk = week/weeks; wks = week/weeks; pcs = piece/pieces; sq ft = square foot/square feet; "
        "sq. ft = square foot/square feet; fl oz = fluid ounce/fluid ounces; gal = gallon/gallons; "
        "tsp = teaspoon/teaspoons; tbsp = tablespoon/tablespoons; ¢ = cent/cents; "
        "Mbps = megabit per second/megabits per second; km = kilometre/kilometres; "
        "Gbps = gigabit per second/gigabits per second; mAh = milliamp hour/milliamp hours"
    )

    between, other_joiners = "between", "or|through|thru|until|till"
    periods = (
        "month|year|week|day|hour|minute|night|person|user|seat|unit|item|mile|gallon|line|device"
        "|quarter|visit|page|ticket"
    )
    names_an_id = (
        r"(?:pin|code|number)'s|pin|codes?|passcode|password|otp|cv[vc]|zip|digits|last (?:four|4)"
        r"|id|ext|extension"
        r"|end(?:ing|s)?(?= (?:in|with) )(?: in| with)|ending|(?:start|begin)(?:s|ning|ing) with"
        r"|(?<!the )(?<!\ba )(?<!total )(?<!maximum )(?<!minimum )numbers?(?! of)|dial"
    )
    may_name_an_id = (
        "orders?|number|ref|reference|confirmation|tickets?|account|invoices?|call|card|case|claim"
        "|policy|booking|reservation|tracking|flights?|rooms?|error|model|sku|serial|box|text"
    )
    is_ = "is|are|was|were|will be|should be"
    labels = "option|step|press|gate|seat|row|unit|apartment|suite|level|size"
    function_words = (
        "is|was|has|does|as|its|this|plus|us|yes|always|perhaps|and|or|to|for|in|on|at|of|per|a|an"
        "|the|with|from|by|will|that|you|we|each|off|if|but|are|back|ships|arrives|leaves|needs"
        "|includes|contains|expires|departs|lands|shows|remains|works|comes|goes|belongs|appears"
        "|looks|seems|matches|starts|ends|opens|closes|costs|covers|requires|qualifies|totals|boards"
    )
    plural = r"[a-z]{2,}[^\Wisu]s"
    count_nouns = (
        "units|items|pieces|points|miles|people|copies|times|dollars|euros|pounds|percent|more"
        "|seconds|minutes|hours|days|weeks|months|years|feet"
    )
    measures = (
        "cups?|inch(?:es)?|miles?|hours?|pounds?|ounces?|teaspoons?|tablespoons?|tsp|tbsp|gallons?"
        "|lit(?:er|re)s?|acres?|foot|feet|tank|full|off|price|of|an?|tablets?|days?|size|turn"
    )
    before_date = (
        "on|by|until|till|from|to|through|for|due|before|after|since|starting|dated|between|and"
        "|ships|arrives|shipped|delivered|born|date|(?:date|birth|appointment|delivery) (?:is|was)"
    )
    after_date = "at|works?|through|from"
    before_weekday = "on|next|last|this|every|until|till|by|through|closed|open|you"
    before_month = "in|until|till|since|early|late|mid|end of|next|last|this|through"
    before_score = "rated|rating(?: of| is)?|scored?(?: of| is)?|step|page|part|attempt"
    after_score = "stars|rating|customers|people"
    before_expiry = (
        r"(?:exp\.?|expires|expired|expiry|expiration|expiring)(?: date)?(?: is| of| in)?"
    )
    before_time = "at|from|until|by|open"
    after_time = "o'clock"
    day_prefix, of_month, writes_month_first = r"\b[Tt]he ", "of ", True
    day_suffix = ordinal_suffix = "st|nd|rd|th"
    more_months = {"sep": 9, "sept": 9}
    more_weekdays = {"tues": 1, "weds": 2, "thur": 3, "thurs": 3}
    never_words = "Mon|Tues?|Weds?|Thu(?:rs?)?|Fri|Sat|Feb|Apr|Jul|Aug|Sept?|Oct|Nov|Dec"

    def __init__(self, language: str, region: str) -> None:
        super().__init__(language, region)
        self.decimal_sign = "."
        self.day_first = region not in (*_AMERICAN, "CA")
        self.date_form = "{days} of {month}" if self.day_first else "{month} {days}"
        self.letters = {} if region in _AMERICAN else {"Z": "zed"}

    def own_rules(self) -> Sequence[Rule]:
        return [
            *english_addresses.RULES,
            Rule(r"(?<![\w*])\*(\d+)|(?<=[Pp]ress )\*()|(?<=the )\*()(?= key)", _star_key),
            Rule(r"(?:(?<=[Pp]ress )|(?<=then )|(?<= or | by ))#(?!\d)|#(?= key)", _hash_key),
            Rule(r"\b((?:19|20)\d0)'?s\b|(?<![\w.,])'?([1-9]0)s\b", _decade),
            Rule(r"(?<![\w.:])(\d+) ?h ?(\d\d?) ?m(?:ins?)?\b", _hours_and_minutes),
            Rule(r"(?<![\w.:])(\d+)m(?:in)? ?(\d\d?)s\b", _minutes_and_seconds),
            Rule(r"""(?<![\w.'])(\d)' ?(\d\d?)(?:"|\u201d|'')""", _feet_and_inches),
            Rule(r"(?<=\d) in(?:\.(?= [a-z])|\b(?=[.,]?$|,| x ))", _inches),
            Rule(r"(?<![\w.:£])(?<!a-)(\d\d?(?:\.\d\d?)?)p\b(?!\.m)", _pence),
            Rule(rf"(?<=[\dm.]){DASH}(?=noon|midnight)|(?<=\bnoon){DASH}(?=\d)", _to_or_from_noon),
            Rule(r"(?<=\d{4}),? x(?=\d{2,5}\b)", _extension),
            Rule(r"(?<![\w.$€£-])(\d+(?:\.\d)?)k\b(?! ?[-$€£])", _thousands),
            Rule(r"(?<![\w.$€£-])(\d+\.\d)M\b(?! ?[-$€£])", _millions),
            Rule(r"(?<=\d)\+(?![\d(])", _or_more),
            Rule(r"(?<![\w.-])(\d+(?:\.\d)?)x\b(?! ?\d)", _times),
            Rule(r"(?<![\w.])(?:[A-Z]\.){2,}(?<![AP]\.M\.)", _initials),
        ]

    def finishing_rules(self) -> Sequence[Rule]:
        return [
            Rule(r"(?:(?<=[AP] M )|(?<=[AP] M \()|(?<=noon ))([ECMP])[SD]?T\b", _time_zone),
            Rule(r"(?<![\w'-])Z(?![\w'-])", _letter_z),
            Rule(r"(?<![\w'])A (?=[A-Z](?![\w'])|zed\b)", _a_before_a_letter),
            Rule(r"(?<=[\w,] )A(?= \w)", _a_before_a_word),
        ]

    def year(self, number: int) -> str:
        return str(num2words(number, to="year")).replace("oh-", "oh ")

    def day(self, number: int, before: str) -> str:
        return "the " * (self.day_first and not ends_with(before, "the")) + self.ordinal(number)

    def half_day(self, hour: int) -> str:
        return "a" if hour % 24 < 12 else "p"

    def time(self, hour: int, minute: int, half: str, before: str) -> str:
        """On the 12-hour clock. The morning half of "9:00 to 17:00" is left to be understood."""
        half = half if 0 < hour <= 12 else self.half_day(hour)
        words = self.cardinal(hour % 12 or 12)
        if minute:
            words += f" {'oh ' * (minute < 10)}{self.cardinal(minute)}"
        return f"{words} {half.upper()} M" if half else words + " o'clock" * (not minute)

    def decimals(self, digits: str) -> str:
        return self.each_digit(digits)

    def fraction(self, whole: int | None, top: int, bottom: int, noun: str) -> str:
        part = {2: "half", 4: "quarter"}.get(bottom) or self.ordinal(bottom)
        if whole is not None and top == 1:
            return f"{self.cardinal(whole)} and {'an' if bottom == 8 else 'a'} {part}"
        words = f"{self.cardinal(top)} {part}{'s' * (top != 1)}"
        return words if whole is None else f"{self.cardinal(whole)} and {words}"

    def is_attribute(self, before: str, after: str) -> bool:
        described = re.match(r" ([a-z]+)", after)
        return bool(described and self.is_noun(described[1]) and ends_with(before, "an?|the|your"))

    def is_quantity(self, digits: str, before: str, after: str) -> bool:
        if ends_with(before, "rooms?|flights?"):
            return digits.endswith("00")
        if ends_with(before, "call") or re.match(" (?:is|was|has|will|ships) ", after):
            return False
        if ends_with(before, _ORDERS_AS_A_VERB) or re.match(" (?:of|or more|or fewer) ", after):
            return True
        return super().is_quantity(digits, before, after)


def _star_key(g: English, m: re.Match[str]) -> str:
    return f"star {g.digits(m[1])}" if m[1] else "star"


def _hash_key(g: English, m: re.Match[str]) -> str:
    return "hash" if g.day_first else "pound"


def _decade(g: English, m: re.Match[str]) -> str | None:
    if m[2] and not ends_with(before(m), "the|your|their|his|her|early|mid|late|low|high"):
        return None
    return f"{g.year(int(m[1])) if m[1] else g.cardinal(int(m[2]))}s".replace("ys", "ies")


def _hours_and_minutes(g: English, m: re.Match[str]) -> str:
    return f"{m[1]} hr {int(m[2])} min"


def _minutes_and_seconds(g: English, m: re.Match[str]) -> str:
    return f"{m[1]} min {int(m[2])} sec"


def _feet_and_inches(g: English, m: re.Match[str]) -> str:
    return f"{m[1]} foot {m[2]}"


def _inches(g: English, m: re.Match[str]) -> str | None:
    """Only in dimensions, since "Bring all 3 in." looks the same."""
    sized = re.search(r"[x\u00d7] ?[\d.]+$", before(m)) or after(m).startswith(" x ")
    return " inches" if sized else None


def _pence(g: English, m: re.Match[str]) -> str | None:
    return f"{m[1]} {'penny' if m[1] == '1' else 'pence'}" if g.region == "GB" else None


def _to_or_from_noon(g: English, m: re.Match[str]) -> str:
    return " to "


def _extension(g: English, m: re.Match[str]) -> str:
    return ", extension "


def _thousands(g: English, m: re.Match[str]) -> str:
    return f"{m[1]} thousand"


def _millions(g: English, m: re.Match[str]) -> str:
    return f"{m[1]} million"


def _times(g: English, m: re.Match[str]) -> str:
    return f"{m[1]} times"


def _initials(g: English, m: re.Match[str]) -> str:
    return g.spell(m[0].replace(".", ""))


def _or_more(g: English, m: re.Match[str]) -> str:
    return " plus"


def _time_zone(g: English, m: re.Match[str]) -> str:
    return _ZONES[m[1]] + " Time" * (not after(m).lower().startswith(" time"))


def _letter_z(g: English, m: re.Match[str]) -> str:
    return g.spell("Z")


def _a_before_a_letter(g: English, m: re.Match[str]) -> str:
    """eSpeak takes an A that a space follows for the article, but names the first in "A-M"."""
    return "A, " if after(m).startswith("A") else "A-"


def _a_before_a_word(g: English, m: re.Match[str]) -> str | None:
    """After a comma it may start a list's item, unless the rest of a code comes before."""
    in_code = ends_with(before(m), f"[a-z]|zed|{'|'.join(g.each_digit('0123456789').split())}")
    return "A," if in_code or not before(m).endswith(", ") else None
