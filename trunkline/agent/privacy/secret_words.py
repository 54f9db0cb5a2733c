"""The words that show a short number to be a secret, in the six languages.

All count in any text, since a tool's result or a traceback has no known language. Each list has a
line for English, Spanish, French, German, Italian and Portuguese.
"""

import re

_SECRETS = (
    "cv[vc]2?|csc|cid|pin|pass(?:code|word)|secret|otp|security.(?:number|code)"
    "|clave|contraseña|nip|c[oó]digo.de.seguridad"
    "|cryptogramme|mot de passe|code.de.sécurité"
    "|(?:sicherheits|zugangs)code|(?:karten)?prüf(?:nummer|ziffer)|geheim(?:zahl|nummer)"
    "|(?:pass|kenn)wort"
    "|codice.(?:di.sicurezza|segreto)"
    "|senha|c[oó]digo.de.segurança"
)
_NAMES = (
    f"{_SECRETS}|code|digits|expiry|exp"
    "|c[oó]digo|d[ií]gitos|caducidad|vencimiento"
    "|chiffres|expiration"
    "|ziffern|ablaufdatum"
    "|codice|cifre|scadenza"
    "|validade"
)
_BEFORE_OTHER_CODES = "zip", "area", "post", "postal", "error", "status", "country"
_AFTER_OTHER_CODES = "postale?|d[eio'] ?(?:[aá]rea|err(?:or|eur|ore|o)|pa[ií]s)|pays|erreur"
_GIVEN = (
    "entered|keyed|typed|pressed|said|heard|gave|got|have|with|received|value|input|answer"
    "|(?:it|that) (?:is|was)|(?:is|was) (?:it|that)|it's|that's"
    "|marc(?:ado|ó)|puls(?:ado|ó)|introdu(?:cido|jo)|ingres(?:ado|ó)|dicho|dijo|oído|entendido"
    "|tengo|con|(?<=¿)(?:es|era)|eso es"
    "|saisi|tapé|entré|composé|dit|entendu|compris|noté|reçu|j'ai|avec|c'est|c'était|est-ce"
    "|(?:das|es) (?:ist|war)|(?:ist|war) (?:das|es)|sagten|habe|mit|eingabe"
    "|inserito|digitato|detto|sentito|capito|ricevuto|ho"
    "|digitou|marcou|inseriu|introduziu|disse|ouvi|entendi|recebi|tenho|com"
)
_IS = "is|was|es|era|est|était|ist|war|è|é|está"
_VERDICTS = (
    "correct|right|wrong|(?:in)?valid|accepted"
    "|(?:in)?correct[oa]|(?:in)?v[aá]lid[oa]"
    "|incorrect|exact|(?:in)?valide"
    "|richtig|korrekt|falsch|(?:un)?gültig|eingegeben|eingetippt|gesagt|verstanden|gehört"
    "|corrett[oa]|giust[oa]|errat[oa]|sbagliat[oa]"
    "|(?:in)?corret[oa]|cert[oa]|errad[oa]"
)
_NO_NOUNS = f"{_IS}|and|as|for|on|again|ok|y|como|para|et|pour|und|als|für|e|come"

SECRET = re.compile(rf"(?<![^\W_])(?:{_SECRETS})(?![^\W_])", re.I)
"""Anywhere: a name that nothing but a secret has, as "code" may be a booking's."""
NAMED = re.compile(
    "".join(f"(?<!{word})(?<!{word}.)" for word in _BEFORE_OTHER_CODES)
    + rf"(?:(?<![a-z])|(?-i:(?=[A-Z])))(?:{_NAMES})(?![ _](?:{_AFTER_OTHER_CODES})\b)"
    r"(?:\W{1,5}(?:[^\W\d]+ ){0,3})?\W{0,3}$",
    re.I,
)
"""Before it: "the code is"."""
REPEATED = re.compile(
    rf"(?:^|[.!?\n(]|\w+Error:|\[secure entry\]|\b(?:{_GIVEN}))[^\w$€£#]{{0,5}}$", re.I
)
"""Before it: "you entered", or nothing."""
JUDGED = re.compile(
    rf",? (?:(?:no|non|não) )?(?:(?:{_IS}) |n'est pas )?(?:not |nicht )?(?:{_VERDICTS})\b", re.I
)
"""After it: "is correct"."""
COUNTS_OR_NAMES = re.compile(rf"[.,:/-]\d|%|[ -](?!(?:{_NO_NOUNS})\b)[^\W\d]", re.I)
"""After a number that is something else: "items", or "Main Street"."""
