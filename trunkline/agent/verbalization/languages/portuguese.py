"""Portuguese. Without a region it is that of Brazil, as in the CLDR."""

import re
from collections.abc import Sequence

from num2words import num2words

from trunkline.agent.verbalization.grammar import Grammar, Rule, table


class Portuguese(Grammar):
    """Portuguese, whose numbers agree with their nouns: uma, duas, duzentas."""

    and_ = and_cents = "e"
    to = to_day = to_weekday = "a"
    to_time = at_time = "às"
    out_of, per, by, percent, minus = "de", "por", "por", "por cento", "menos"
    comma, point, number_sign, and_a_half = "vírgula", "ponto", "número", "e meio"
    always = "vinte e quatro horas por dia, sete dias por semana"
    date_form, year_form, month_year_form = "{days} de {month}", " de {year}", "{month} de {year}"
    times, comparisons = "vezes", {"<": "menos de", ">": "mais de", "=": "igual a"}
    signs = table("@ = arroba; . = ponto; _ = underscore; - = hífen; / = barra; + = mais")
    letters = table("A = á; E = é; O = ó")
    abbreviations = table(
        "Sr. = senhor; Sra. = senhora; Srta. = senhorita; Dr. = doutor; Dra. = doutora; "
        "Prof. = professor; Eng. = engenheiro; av. = avenida; R. = rua; apto. = apartamento; "
        "apto = apartamento #; ap. = apartamento; aprox. = aproximadamente; p. ex. = por exemplo; "
        "etc. = etcétera; n.º = número; nº = número; n° = número; tel. = telefone; pág. = página; "
        "ref. = referência; máx. = máximo; mín. = mínimo; Ltda. = limitada; Lda. = limitada; "
        "esq. = esquerdo; dto. = direito"
    )
    currencies = table(
        "USD = dólar/dólares, centavo/centavos; EUR = euro/euros, cêntimo/cêntimos; "
        "BRL = real/reais; GBP = libra/libras, péni/pence"
    )
    scales = table(
        "mil = mil; mi = milhão/milhões; milhão = milhão/milhões; milhões = milhão/milhões; "
        "bi = bilhão/bilhões; bilhão = bilhão/bilhões; bilhões = bilhão/bilhões"
    )
    fractions = table(
        "1/2 = meio/meia; 1/3 = um terço; 2/3 = dois terços; 1/4 = um quarto; 3/4 = três quartos"
    )
    own_units = table(
        "hs = hora/horas; hrs = hora/horas; Mbps = megabit por segundo/megabits por segundo"
    )

    between, other_joiners = "entre(?: as)?", "ou|até"
    periods = "mês|ano|semana|dia|hora|noite|pessoa|unidade"
    names_an_id = (
        "pin|código(?: postal)?|senha|dígitos|cep|cpf|nif|ramal|extensão|protocolo|telefone"
        r"|(?:cartão|com|de) final|termina(?:d[oa])? (?:em|com)"
        r"|número(?! de \w+s\b)(?: d[eoa] \w+)?"
    )
    may_name_an_id = (
        "pedidos?|encomenda|referência|conta|fatura|reserva|cartão|voo|chamado|apólice|erro"
        "|ligue para(?: o)?"
    )
    is_ = "(?:é|são|era|será)(?: o)?"
    labels = "opção|tecle|digite|prima|pressione|marque|número|passo|porta|quarto|sala|linha|dia|o"
    function_words = (
        "de|do|da|dos|das|a|à|às|ao|e|ou|em|no|na|nos|nas|com|sem|por|para|pra|que|se|é|são|está"
        "|foi|será|o|os|as|mais|menos|até|desde|entre|mas|já|não|tem|chega|cada|agora|após|antes"
    )
    plural = r"\w{2,}s"
    count_nouns = "unidades|itens|artigos|peças|pontos|euros|reais|dólares|dias|horas|minutos|vezes"
    feminine = (
        r"(?!(?:dia|mapa|problema|sistema|programa|idioma|tema|\w*grama)s?$)"
        r"(?:\w+(?:as?|[çs](?:ão|ões)|dades?|age[mn]s?)|vez(?:es)?|(?:noite|chave|parte|foto)s?)"
    )
    streets, from_weekday = "rua|avenida|alameda|praça", "de"
    measures = "xícaras?|chávenas?|quilos?|litros?|horas?|polegadas?|colher(?:es)?|de(?! 20)|do|da"
    before_date = "dia|em|de|a|até|desde|para|data"
    before_score, after_score = "passo|página|parcela|(?:avaliação|nota)(?: de)?", "estrelas"
    before_expiry = "validade(?: é)?|(?:vence|expira) em|válido até"
    before_time, after_time = "às|das", "horas|hs|h"
    day_suffix, of_month = r"\.?[º°]", "de "
    ordinal_suffix = r"\.?[ºª]|°(?= [a-z])(?! (?:de|em|e|a)\b)"
    more_weekdays = {
        name: number
        for names in ("segunda terça quarta quinta sexta", "seg ter qua qui sex sáb dom")
        for number, name in enumerate(names.split())
    }
    never_words = "(?i:sáb)"

    def own_rules(self) -> Sequence[Rule]:
        return [Rule(r"(?<![\w.,])(\d\d?)x(?= [^\W\d]|[.,]?$)", _instalments)]

    def finishing_rules(self) -> Sequence[Rule]:
        return [
            Rule(r"\b([Àà]s?|[Dd]as?) (um|dois)\b(?! de\b)", _feminine_hour),
            Rule(r"\b([Àà]|[Dd]a)s uma\b", _one_o_clock),
        ]

    def cardinal(self, number: int) -> str:
        variant = "pt_BR" if self.region in ("", "BR") else "pt"
        return str(num2words(number, lang=variant)).replace(",", "")

    def count(self, number: int, noun: str, before: str = "") -> str:
        words = self.cardinal(number)
        if not self.is_feminine(noun):
            return words
        return re.sub(r"\b(?:um|dois|\w+entos)\b(?!.*lh[ãõ])", lambda m: _feminine(m[0]), words)

    def ordinal(self, number: int, suffix: str = "", noun: str = "", before: str = "") -> str:
        words = super().ordinal(number)
        return re.sub(r"o\b", "a", words) if "ª" in suffix else words

    def day(self, number: int, before: str) -> str:
        return super().day(number, before) if self.region in ("", "BR") else self.cardinal(number)

    def at(self, hour: int) -> str:
        return "à " if hour == 1 else "às "

    def time(self, hour: int, minute: int, half: str, before: str) -> str:
        hour = hour % 12 + 12 * (half == "p") if half else hour
        hours = self.count(hour, "horas")
        return f"{hours} e {self.cardinal(minute)}" if minute else f"{hours} hora{'s' * (hour > 1)}"

    def of_millions(self, noun: str) -> str:
        return f"de {noun}"


def _feminine(word: str) -> str:
    return {"um": "uma", "dois": "duas"}.get(word) or f"{word[:-2]}as"


def _instalments(g: Portuguese, m: re.Match[str]) -> str:
    return f"{m[1]} {'vez' if m[1] == '1' else 'vezes'}"


def _one_o_clock(g: Portuguese, m: re.Match[str]) -> str:
    return f"{m[1]} uma"


def _feminine_hour(g: Portuguese, m: re.Match[str]) -> str | None:
    """An hour written without its noun: "às 2"."""
    return f"{m[1]} {_feminine(m[2])}" if m[1].lower() != "da" else None
