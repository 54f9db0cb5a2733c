"""Removes stage directions, and leaves the emphasis and asides that look like them."""

import re

_SOUND = (
    r"chuckles|clears (?:\w+ )?throat|coughs|giggles|grins|laughs|laughing|laughter|nods|sighs"
    r"|smiles|smiling|whispers|winks"
    r"|ríe|risas|sonríe|suspira|rit|rires|sourit|soupire|lacht|lächelt|seufzt|sorride|sospira"
    r"|risos|sorri"
)
_PAUSE = r"pauses?|pausa|silence|laugh|sigh|chuckle|smile|typing|hold music"
_ACTION = (
    r"checks|checking(?! account)|looks|looking|types|typing|searches|searching|thinks|thinking"
    r"|waits|waiting for|hangs up|ends|transferring|pauses?|call ends|speaking|sounds? of"
    r"|(?:in an? )?(?:\w+,? ){1,3}(?:tone|voice)\)|(?:cheerful|soft|warm|gent|apologetical)ly"
)
_WHOLLY = rf"(?:(?:an? )?(?:short|brief|long|slight|soft|gentle|warm) )?(?:{_SOUND}|{_PAUSE})"
_ANYWHERE = re.compile(
    rf"(?i) ?(?:(?<!\*)\*(?:\w+ly )?(?:{_SOUND})\b[^*\d]{{0,40}}\*"
    rf"|[(\[<]{_WHOLLY}(?: \w+ly)?[.…]*[)\]>](?!\())"
)
_BETWEEN_SENTENCES = re.compile(
    r"(?:^|(?<=[.!?…]))(?:\s*(?:"
    rf"\*(?:(?i:{_WHOLLY}|(?:{_ACTION})\b[^*\d]{{0,60}})|[a-z]+(?:s|ing)\b[^*\d]{{0,60}})\*"
    rf"|\((?=(?i:{_ACTION}|{_WHOLLY})(?!\w))[^)]{{1,80}}\)"
    r"|\[[^\]\d]{1,80}\](?!\()"
    r"))+(?=\s*$|\s+[^\sa-z])"
)


def without_directions(text: str, opens_sentence: bool = True) -> str:
    """Takes a sentence, or a later part of one."""
    text = _BETWEEN_SENTENCES.sub(lambda m: "" if m.start() or opens_sentence else m[0], text)
    return _ANYWHERE.sub("", text)
