"""The word lists for English."""

from trunkline.agent.text.words.lists import (
    HUMS,
    Endings,
    Overlaps,
    Questions,
    Stalls,
    Verdicts,
    WordLists,
    word_set,
)

_AMOUNT = (
    r"(?:an?|a few|a couple of|half a|\d+|one|two|three|four|five|six|seven|eight|nine|ten|eleven"
    r"|twelve|\w+teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred)"
)
_A_WHILE = rf"(?!twenty second\b){_AMOUNT} (?:more )?(?:sec|second|moment|min|minute)s?\b"
_OPENS = r"(?:^|(?<=[,.!?] )|(?<=please )|(?<=okay )|(?<=just ))"
_ENDS = r"(?= *(?:$|[,.!?]|please))"
_FETCH = r"(?: just)?(?: go(?: and)?)? (?:find|get|grab|fetch|check|look|dig|pull)\b"

ENGLISH = WordLists(
    "en",
    Endings(
        hesitations=word_set("um umm uh uhm er erm ah eh"),
        never_last=word_set("and or but because the an my your our their double triple dot dash"),
        seldom_last=word_set(
            "a is it's was are am i i'm to of for with at from about so if that's well like "
            "actually then in need want"
        ),
        second_thoughts=word_set("sorry wait mean actually"),
        whole_answers=word_set(
            "yes yeah yep no nope okay ok sure thanks stop help repeat correct goodbye"
        ),
        opener=r"(?:(?:oh|no|i'm) )?(?:sorry|wait|excuse me|(?:hold|hang) on|listen)",
    ),
    Overlaps(
        backchannels=word_set(
            f"{HUMS} huh uh um yeah yep yup yes ya yah right alright all sure i see got it gotcha "
            "good great fine cool nice wow true exactly indeed thanks thank you very hi hello "
            "makes sense of course"
        ),
        objections=word_set(
            "no nope not don't stop wait hold hang sorry pardon excuse what but actually wrong "
            "help repeat again cancel agent operator human person representative"
        ),
        agreements=word_set("yes yeah yep yup sure exactly"),
        noises=word_set("ahem cough coughs coughing"),
    ),
    Stalls(
        plain=(
            rf"\b(?:(?:can|could) (?:you|i) )?(?:(?:just|give me|gimme|wait|i need) )+{_A_WHILE}"
            rf"|\b(?:can|could) i have {_A_WHILE}|\bbear with me|\b(?:i'll )?be right back"
            rf"|{_OPENS}(?:one|1|a) (?:sec|second|moment|minute){_ENDS}"
            rf"|{_OPENS}(?:(?:can|could) you )?(?:hold|hang) on\b(?! to)(?:(?: for)? {_A_WHILE})?"
            rf"|\b(?:let me|i'll|i will|i (?:need|have) to){_FETCH}(?: for)?(?: it| that| them)?"
            rf"(?: up| out)?{_ENDS}"
            rf"|\bi'm (?:just |still )?looking(?: for it)?{_ENDS}"
        ),
        likely=rf"\b(?:let me|i'll){_FETCH}|{_OPENS}{_A_WHILE}{_ENDS}",
        errand=rf"\bi (?:need|have) to{_FETCH}",
        padding=rf"{_A_WHILE}|please|let me (?:see|think)|(?:it's|i have it) here somewhere",
    ),
    Verdicts(
        yes=r"yes|yeah|yep|yup|yah|aye|uh.huh|mm.?hmm|affirmative",
        assent=(
            r"sure|correct|right|alright|ok|okay|fine|good|perfect|exactly|absolutely|definitely"
            r"|certainly|of course|go ahead|please do|that's (it|me)"
            r"|^(it is|i (do|am|did|have|would))$|think so"
        ),
        no=(
            r"no|nope|nah|negative|wrong|incorrect|uh.uh|(don't|do not) think"
            r"|(not|isn't) (right|correct|it|quite|my|mine|me)"
        ),
        negation=r"not|never|\w+n't",
        unsure=(
            r"(\w+n't|not|cannot) (\w+ )?(know|remember|understand|sure|certain|say|hear|catch)"
            r"|no idea|maybe|perhaps|almost|nearly|what|pardon|repeat|(hold|hang) on|^is (it|that)"
        ),
        opening_no=r"no (?!idea)",
        idioms=r"no (problem|worries|doubt)|why not|(don't|do not) mind|not a problem",
        not_a_no=r"no (longer|changes?|more|further)",
        reservation=r"but|except",
        retraction=r"(?:i meant?|sorry|actually|wait)\b(?=.*\b(?:yes|no)\b)",
    ),
    Questions(
        prompt=r"say|choose|tell me",
        request=r"please|say|tell me|enter|give me|read|key|spell|provide|need your",
        yes_or_no=(
            r"(^|[,:;] )(is|was|are|shall|should|did|does|has|would you like|do you want"
            r"|you said)\b|\b(correct|right)\?\W*$"
        ),
        length=r"(?<!to )(?<!or )(?<![\d-])(\d\d?)[ -]digits?\b",
        letters=r"letters",
        a_value=r"numbers?|code|zip|digits?|name|id|e-?mail|date|birth|address|street|letters?",
        joiners=r"or|and|then|followed by",
        subjects={
            "email": r"e-?mail",
            "birth date": r"date of birth|birth ?da(te|y)|were you born",
            "zip code": r"zip",
            "US or UK phone": (
                r"(phone|telephone|mobile|cell|callback|contact) number|number to (call|reach)"
            ),
            "card": r"(credit|debit) card number",
            "numeric code": r"(security|verification|area) code|pin|extension",
            "code": r"code|postcode|id|reference|(licen[cs]e|number) plate",
            "number": r"numbers?|digits?",
            "spelling": r"spell(ed|ing)?|spelt",
        },
        not_understood=(
            r"\bi('m| am)? (did ?n[o']t|could ?n[o']t|can ?n?[o']t|do ?n[o']t|not sure i) "
            r"(quite |fully )?(catch|caught|understand|understood|hear (you|that)"
            r"|get that(?=[,.!]|$))|\bi missed that\b"
            r"|\b(can|could|would) you (please )?(repeat|rephrase|say that again)"
            r"( that| yourself)?(, please)?\?"
        ),
        again=r"again|repeat|still there",
    ),
)
