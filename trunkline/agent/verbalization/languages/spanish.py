"""Spanish. Without a region it is that of Spain."""

import re
from collections.abc import Sequence

from trunkline.agent.verbalization.grammar import Grammar, Rule, table


class Spanish(Grammar):
    """Spanish, whose numbers agree with their nouns: un, una, uno, doscientas."""

    and_, and_cents, at_time = "y", "con", "a las"
    to = to_time = to_weekday = "a"
    to_day, out_of, per, by, percent, minus = "al", "de", "por", "por", "por ciento", "menos"
    comma, point, number_sign, and_a_half = "coma", "punto", "número", "y medio"
    always = "veinticuatro siete"
    date_form, year_form, month_year_form = "{days} de {month}", " de {year}", "{month} de {year}"
    times, comparisons = "por", {"<": "menos de", ">": "más de", "=": "igual a"}
    signs = table("@ = arroba; . = punto; _ = guion bajo; - = guion; / = barra; + = más")
    letters = table("Y = i griega")
    abbreviations = table(
        "Sr. = señor; Sra. = señora; Srta. = señorita; Sres. = señores; Dr. = doctor; "
        "Dra. = doctora; Lic. = licenciado; Ing. = ingeniero; Dña. = doña; Ud. = usted; "
        "Uds. = ustedes; av. = avenida; avda. = avenida; C/ = calle; Col. = colonia; Pza. = plaza; "
        "dpto. = departamento; depto. = departamento; C. P. = código postal; CP = código postal #; "
        "aprox. = aproximadamente; p. ej. = por ejemplo; etc. = etcétera; núm. = número; "
        "n.º = número; nº = número; n° = número; no. = número #; tel. = teléfono; pág. = página; "
        "ext. = extensión; ref. = referencia; máx. = máximo; mín. = mínimo; s/n = sin número; "
        "EE. UU. = Estados Unidos; dcha. = derecha; izq. = izquierda; L-V = lunes a viernes"
    )
    currencies = table(
        "USD = dólar/dólares, centavo/centavos; EUR = euro/euros, céntimo/céntimos; "
        "GBP = libra/libras, penique/peniques; peso = peso/pesos"
    )
    scales = table(
        "k = mil; mil = mil; M = millón/millones; millón = millón/millones; "
        "millones = millón/millones"
    )
    fractions = table(
        "1/2 = medio/media; 1/3 = un tercio; 2/3 = dos tercios; 1/4 = un cuarto; 3/4 = tres cuartos"
    )
    own_units = table(
        "hrs = hora/horas; hs = hora/horas; uds = unidad/unidades; "
        "Mbps = megabit por segundo/megabits por segundo"
    )

    between, other_joiners = "entre", "o|hasta el|y el"
    periods = "mes|año|semana|día|hora|noche|persona|unidad"
    names_an_id = (
        "pin|nip|código|clave|contraseña|cvv|dígitos|cifras|extensión|folio|localizador|dni"
        "|(?:termina|acaba)(?:d[oa])? en|terminación|teléfono|código postal"
        r"|número(?! de \w+s\b)(?: de \w+)?"
    )
    may_name_an_id = (
        "pedidos?|orden|referencia|cuenta|factura|reserva|tarjeta|vuelo|caso|póliza|incidencia"
        "|ticket|llame al|llamar al|marque(?: el)?|error"
    )
    is_ = "(?:es|son|era|será)(?: el| la)?"
    labels = (
        "opción|pulse|marque|presione|oprima|número|paso|puerta|planta|piso|habitación|sala|línea"
        "|asiento|el|del|al|la|calle"
    )
    function_words = (
        "de|del|a|al|y|e|o|u|en|con|sin|por|para|que|si|es|son|está|están|ha|han|fue|será|se|el|la"
        "|los|las|le|les|lo|su|sus|más|menos|hasta|desde|entre|pero|ya|no|tiene|llega|sale|cada"
        "|ahora|antes|después|tras|gracias"
    )
    plural = r"\w{2,}s"
    count_nouns = "unidades|artículos|piezas|puntos|euros|pesos|dólares|días|horas|minutos|veces"
    feminine = (
        r"(?!(?:día|mapa|problema|sistema|programa|idioma|tema|avi[oó]n|cami[oó]n)(?:e?s)?$)"
        r"(?:\w+(?:as?|i[oó]n(?:es)?|[dt]ad(?:es)?|tud(?:es)?)|ve(?:z|ces)|[oó]rden(?:es)?"
        r"|(?:noche|llave|parte|calle|clase|foto|moto|tarde|sucursale?|rede?|suite)s?|im[aá]gen\w*)"
    )
    streets, from_weekday = "calle|avenida|paseo|plaza", "de"
    measures = "tazas?|kilos?|litros?|horas?|pulgadas?|cucharadas?|pastillas?|de(?! 20)|del"
    before_date = "el|del|al|día|fecha|desde|hasta|para"
    before_score, after_score = "paso|página|(?:valoración|puntuación|nota)(?: de)?", "estrellas"
    before_expiry = "(?:caduca|vence|caducidad|vencimiento)(?: en| es| el)?"
    before_time, after_time = "las|la", r"horas|hrs\.?|hs|h"
    day_suffix, of_month = r"\.?[º°]|ro", "del? "
    ordinal_suffix = r"\.?[ºª]|°(?= [a-z])(?! (?:de|en|y|a)\b)|\.?er|ro|ra|do|da|to|ta"
    more_months = {"sep": 9, "sept": 9, "setiembre": 9}
    never_words = "(?i:lun|mié|jue|vie|sáb)"

    def cardinal(self, number: int) -> str:
        return _shortened(super().cardinal(number), r"(?= mil| bill)")

    def count(self, number: int, noun: str, before: str = "") -> str:
        words = self.cardinal(number)
        if not self.is_feminine(noun):
            return _shortened(words, "$")
        millions, mark, rest = words.rpartition("llones ")
        return millions + mark + re.sub("uno$", "una", rest.replace("ientos", "ientas"))

    def ordinal(self, number: int, suffix: str = "", noun: str = "", before: str = "") -> str:
        words = (
            super().ordinal(number).replace("décimop", "décimo p").replace("décimos", "décimo s")
        )
        if suffix.endswith(("ª", "a")):
            return re.sub(r"o\b", "a", words)
        short = suffix.endswith("er") or (self.is_noun(noun) and not self.is_feminine(noun))
        return re.sub(r"(?<=primer|tercer)o$", "", words) if short else words

    def at(self, hour: int) -> str:
        return "a la " if hour == 1 else "a las "

    def time(self, hour: int, minute: int, half: str, before: str) -> str:
        words = self.count(hour, "horas")
        if minute and not 0 < hour <= 12:
            words += f" {'cero ' * (minute < 10)}{self.cardinal(minute)}"
        elif minute:
            words += " y " + {15: "cuarto", 30: "media"}.get(minute, self.cardinal(minute))
        if not half or hour > 12:
            return words + " horas" * (not minute and (hour > 12 or not hour))
        if hour == 12:
            return words + (" de la noche" if half == "a" else " del mediodía")
        return f"{words} de la {'mañana' if half == 'a' else 'tarde' if hour < 8 else 'noche'}"

    def of_millions(self, noun: str) -> str:
        return f"de {noun}"

    def finishing_rules(self) -> Sequence[Rule]:
        return [
            Rule(r"\b([Ll]as? )(veinti)?uno\b", _feminine_hour),
            Rule(r"\b([Ll])as una\b", _one_o_clock),
            Rule(rf"\bel (?=(?:{'|'.join(self.months.values())}) de dos mil)", _in_a_month),
        ]


def _shortened(words: str, where: str) -> str:
    return re.sub(f"uno{where}", "un", re.sub(f"veintiuno{where}", "veintiún", words))


def _in_a_month(g: Spanish, m: re.Match[str]) -> str:
    return "en "


def _one_o_clock(g: Spanish, m: re.Match[str]) -> str:
    return f"{m[1]}a una"


def _feminine_hour(g: Spanish, m: re.Match[str]) -> str:
    return f"{m[1]}{m[2] or ''}una"
