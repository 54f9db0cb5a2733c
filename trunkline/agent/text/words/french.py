"""The word lists for French."""

from trunkline.agent.text.words.lists import (
    ENDS,
    HUMS,
    OPENS,
    Endings,
    Numbers,
    Overlaps,
    Questions,
    Stalls,
    Verdicts,
    WordLists,
    word_set,
)

_A_WHILE = (
    r"(?:une?|quelques|\d+|deux|trois|quatre|cinq|dix|trente) (?:petite?s? )?"
    r"(?:instant|moment|seconde|minute)s?\b"
)
_PLEASE = r"s'il (?:vous|te) pla[iî]t"
_FETCH = r"(?:aller )?(?:l[ea] |les )?(?:chercher|regarder|vérifier|voir|trouver|retrouver)\b"
_LET_ME = r"(?:laissez?-moi|je vais)"

FRENCH = WordLists(
    "fr",
    Endings(
        hesitations=word_set("euh heu hum bah ben ah"),
        never_last=word_set(
            "et ou mais car parce les des du au aux mon ma mes votre vos notre je double triple "
            "arobase tiret"
        ),
        seldom_last=word_set(
            "le la un une à de en dans avec pour par sur chez que qui est c'est était suis j'ai "
            "donc alors puis comme quand voudrais veux besoin fait point"
        ),
        second_thoughts=word_set("pardon attendez attends plutôt enfin"),
        whole_answers=word_set(
            "oui ouais non si d'accord ok okay merci stop aide répétez exact exactement voilà"
        ),
        opener=r"(?:(?:oh|ah|non) )?(?:pardon|désolée?|excusez? moi|attend(?:ez|s)|écoutez?)",
    ),
    Overlaps(
        backchannels=word_set(
            f"{HUMS} euh hum oui ouais mouais d'accord bon bien très sûr je vois comprends entendu "
            "parfait super génial exact exactement voilà c'est ça tout à fait effectivement merci "
            "beaucoup bonjour bonsoir salut allô allo"
        ),
        objections=word_set(
            "non pas stop arrêtez arrête attendez attends instant pardon désolé désolée excusez "
            "quoi comment hein mais faux aide répétez répéter annuler annulez agent conseiller "
            "conseillère opérateur humain personne quelqu'un"
        ),
        agreements=word_set("oui ouais exactement voilà"),
        noises=word_set("ahem"),
    ),
    Stalls(
        plain=(
            rf"\b(?:donnez?-moi|laissez?-moi|attend(?:ez|s)|patientez|juste|il me faut) {_A_WHILE}"
            rf"|{OPENS}(?:une?|deux) (?:petite?s? )?(?:instant|moment|seconde|minute)s?"
            rf"(?= {_PLEASE}|{ENDS})|{OPENS}(?:attend(?:ez|s)|ne quittez pas|patientez){ENDS}"
            rf"|\b(?:{_LET_ME} {_FETCH}|je (?:l[ea] )?(?:cherche|regarde|vérifie)"
            rf"|je reviens(?: tout de suite)?){ENDS}"
        ),
        likely=rf"\b{_LET_ME} {_FETCH}|{OPENS}{_A_WHILE}{ENDS}",
        errand=rf"\bje dois {_FETCH}|\bil faut que je (?:l[ea] )?(?:cherche|regarde|vérifie)\b",
        padding=rf"{_A_WHILE}|{_PLEASE}|voyons(?: voir)?|laissez?-moi réfléchir",
    ),
    Verdicts(
        yes=r"oui|ouais|mouais|^si$|affirmatif",
        assent=(
            r"d'accord|exact|exactement|correct|ok|okay|parfait|bien|bon|voilà|absolument"
            r"|tout à fait|effectivement|volontiers|allez-y|c'est (ça|cela|moi)|ça (marche|va)"
        ),
        no=r"non|nan|négatif|faux|incorrect|erreur|pas (du tout|ça|cela|bon|correct|le bon)",
        negation=r"pas|jamais",
        unsure=(
            r"(sais|souviens|rappelle|comprends|entends|n'entends) (pas|plus)|aucune idée"
            r"|pas (bien )?(sûre?|certaine?|compris|entendu)|peut-être|presque|quoi|comment"
            r"|^pardon$|rép[eé]t\w+|attendez|un instant|^est-ce"
        ),
        opening_no=r"non\b",
        idioms=r"pas de (problème|souci)s?|pourquoi pas|ne me dérange pas",
        not_a_no=r"pas de changements?|n'est-ce pas",
        reservation=r"mais(?! oui)|sauf",
        retraction=r"(?:je veux dire|pardon|enfin|plutôt|en fait)\b(?=.*\b(?:oui|non)\b)",
    ),
    Questions(
        prompt=r"dites|choisissez|indiquez",
        request=(
            r"s'il (vous|te) pla[iî]t|veuillez|merci de|dites|donnez|indiquez|saisissez|entrez"
            r"|composez|tapez|lisez|épelez|besoin de votre"
        ),
        yes_or_no=(
            r"(^|[,:;] )(est-ce (bien|le|la|votre|que c'est)|c'est bien|voulez-vous"
            r"|souhaitez-vous|dois-je|vous avez dit)\b|\b(correct|exact|ça|cela) ?\?\W*$"
        ),
        length=r"(?<!\d à )(?<!\d ou )(?<![\d-])(\d\d?) (?:derniers |premiers )?chiffres\b",
        letters=r"lettres",
        a_value=r"numéros?|code|nom|e-?mail|courriel|date|adresse|rue|lettres?",
        joiners=r"ou|et|puis|suivi de",
        subjects={
            "email": r"e-?mail|mail|courriel|adresse électronique",
            "birth date": r"date de naissance|êtes-vous née?",
            "card": r"numéro de (votre |la )?carte (bancaire|de crédit)",
            "numeric code": r"code (de (sécurité|vérification)|pin|secret)|cryptogramme|nip",
            "code": r"code|référence|identifiant|immatriculation",
            "number": r"numéros?|chiffres?",
            "spelling": r"épel\w+|s'écrit",
        },
        not_understood=(
            r"\bje n(e vous |e l|)'?ai pas (bien )?(compris|entendu|saisi)"
            r"|\bje ne (vous )?(comprends|entends) pas"
            r"|\b(pouvez|pourriez)-vous (répéter|reformuler)(,? s'il vous pla[iî]t)? ?\?"
        ),
        again=r"encore une fois|[àd]e? nouveau|rép[eé]t\w+|réessayons|toujours (là|en ligne)",
    ),
    Numbers(
        more={"septante": 70, "huitante": 80, "nonante": 90, "quatre vingt": 80},
        ambiguous={"un": 1, "neuf": 9},
        repeats={"double": "double", "triple": "triple"},
        corrections=word_set("non pardon plutôt désolé désolée"),
    ),
)
