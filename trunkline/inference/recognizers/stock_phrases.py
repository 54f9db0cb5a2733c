"""What Whisper writes for a noise, in each language. It learned these from videos' subtitles."""

import re

from trunkline.inference.recognizers.prompts import symbols

_ANY_LANGUAGE = r"thank(s| you).*|you|so|bye( bye)?|the end|oh|okay|i m sorry|m+|hm+|uh|um"
_STOCK = {
    "es": r"(muchas )?gracias.*|adiós|chao|chau|hasta (luego|la próxima)|suscr[ií]b.*|música|eh|y",
    "fr": r"merci.*|au revoir|à bientôt|à la prochaine|abonnez vous.*|musique|euh|et",
    "de": r"(vielen )?dank.*|tschüss?|bis zum nächsten mal|das war s.*|musik|ähm?|und",
    "it": r"grazie.*|ciao( a tutti)?|alla prossima|buona visione|iscriv[ie].*|musica|ehm?|e",
    "pt": r"(muito )?obrigad[oa].*|tchau( tchau)?|até a próxima|(se )?inscreva.*|música|e aí|e",
}
_CREDITS = re.compile(
    r".*\bamara org\b.*|thank(s| you) for watching|subtitles by .*"
    r"|subtítulos (realizados |creados )?por .*|gracias por ver( el v[ií]deo)?"
    r"|sous titr(es réalisés par|age (st|société radio|fr|mfp))\b.*"
    r"|merci d avoir regardé( cette vidéo)?"
    r"|untertitel(ung)? (im auftrag )?de[sr] (zdf|ard|wdr|swr|br)\b.*|copyright (wdr|swr)\b.*"
    r"|(vielen dank|danke) für ?s zuschauen"
    r"|sottotitoli (e revisione )?(creati|a cura) d.*|grazie per (la visione|aver guardato.*)"
    r"|legendas? (pela comunidade|por) .*|obrigad[oa] por assistir"
)


def is_stock(text: str, language: str) -> bool:
    """Whether noise is often written so. A caller may say it too."""
    phrases = f"{_ANY_LANGUAGE}|{_STOCK.get(language, _ANY_LANGUAGE)}"
    return bool(re.fullmatch(phrases, " ".join(symbols(text))))


def is_a_credit(text: str) -> bool:
    """Whether it is how a video ends, which no caller says."""
    return bool(_CREDITS.fullmatch(" ".join(symbols(text))))
