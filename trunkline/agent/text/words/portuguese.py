"""The word lists for Portuguese, of both Brazil and Portugal."""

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

_UNIT = r"(?:moment|segund|minut|instant|pouc|pouqu|bocad)(?:o|e|inho)s?\b"
_A_WHILE = rf"(?:um|uns|alguns|\d+|dois|três|quatro|cinco|dez|trinta) {_UNIT}"
_FETCH = r"(?:procurar|buscar|pegar|ver|verificar|conferir|olhar|achar)\b"
_LET_ME = r"(?:deix[ae](?: eu|-me)|me deix[ae]|vou)(?: só| lá)?"

PORTUGUESE = WordLists(
    "pt",
    Endings(
        hesitations=word_set("hã ahn éh eh hum ah"),
        never_last=word_set(
            "e ou mas porque o os as do da dos das no na ao pelo pela duplo arroba hífen traço"
        ),
        seldom_last=word_set(
            "a um uma de em com por para pra sem sobre que é era são sou eu meu minha se então "
            "tipo quando preciso quero queria gostaria ponto"
        ),
        second_thoughts=word_set("desculpe desculpa perdão espera espere aliás"),
        whole_answers=word_set(
            "sim não é ok okay claro certo isso exato obrigado obrigada ajuda repita pode tchau"
        ),
        opener=(
            r"(?:(?:ah|oh|não) )?(?:desculp[ea]|perdão|com licença|esper[ea]|peraí|olh[ae]"
            r"|escut[ae])"
        ),
    ),
    Overlaps(
        backchannels=word_set(
            f"{HUMS} hum aham ahã uhum sim é pois tá está bom bem muito tudo certo claro entendi "
            "entendo percebo sei isso exato exatamente perfeito ótimo legal beleza com certeza "
            "obrigado obrigada olá oi alô boa dia tarde noite"
        ),
        objections=word_set(
            "não pare chega espera espere peraí momento desculpe desculpa perdão quê como hein mas "
            "errado ajuda repita repete repetir cancelar cancela atendente operador agente humano "
            "pessoa"
        ),
        agreements=word_set("sim claro isso exato exatamente"),
        noises=word_set("cof"),
    ),
    Stalls(
        plain=(
            rf"\b(?:(?:me d[êáa]|d[êá]-me|esper[ea]|aguard[ea]|só|preciso de) )+{_A_WHILE}"
            rf"|{OPENS}um {_UNIT}(?= por favor|{ENDS})"
            rf"|{OPENS}(?:esper[ea](?: aí)?|pera ?aí|peraí|aguarde|não desligue){ENDS}"
            rf"|\b(?:{_LET_ME} {_FETCH}(?: aqui)?|(?:estou|tô) (?:procurando|a procurar|à procura)"
            rf"|já volto|volto já){ENDS}"
        ),
        likely=rf"\b{_LET_ME} {_FETCH}|{OPENS}{_A_WHILE}{ENDS}",
        errand=rf"\b(?:tenho (?:que|de)|preciso(?: de)?) (?:ir )?{_FETCH}",
        padding=rf"{_A_WHILE}|por favor|faz favor|vamos ver|deixa eu pensar",
    ),
    Verdicts(
        yes=r"sim|aham|uhum|afirmativo",
        assent=(
            r"claro|cert[oa]|corret[oa]|exato|exatamente|isso|ok|okay|perfeito|beleza|confirmo"
            r"|com certeza|(está|tá|tudo) (bem|bom)|pode ser|sou eu|^(é|pode|quero|tá|está)$"
        ),
        no=r"não|negativo|errad[oa]|incorret[oa]|de jeito nenhum",
        negation=r"nunca|jamais|nem",
        unsure=(
            r"não (\w+ ){0,2}(sei|lembro|entendi|entendo|percebi|ouvi|certeza|ideia)|sei lá|talvez"
            r"|se calhar|quase|quê|como|^desculpe$|rep[ei]t\w+|esper[ea]|um momento"
        ),
        opening_no=r"não não\b",
        idioms=r"não (tem|há) problema|por ?que não|pois não|não me importo|sem problemas?",
        not_a_no=r"não mud(a|ou) nada",
        reservation=r"mas|exceto|porém",
        retraction=r"(?:quer dizer|aliás|desculp[ea]|na verdade)\b(?=.*\b(?:sim|não)\b)",
    ),
    Questions(
        prompt=r"diga|escolha|indique|informe|fale",
        request=(
            r"por favor|diga|fale|informe|indique|digite|introduza|marque|leia|soletre"
            r"|preciso d[oa] (seu|sua)"
        ),
        yes_or_no=(
            r"(^|[,:;] )(é|era|quer|deseja|devo|(você )?disse)\b|\b(certo|correto|isso)\?\W*$"
        ),
        length=r"(?<!\d a )(?<!\d ou )(?<![\d-])(\d\d?) (?:últimos )?(?:dígitos|algarismos)\b",
        letters=r"letras",
        a_value=r"números?|código|cep|cpf|nome|e-?mail|data|endereço|morada|letras?",
        joiners=r"ou|e(?!-)|depois|seguido de",
        subjects={
            "email": r"e-?mail|correio eletr[oóô]nico",
            "birth date": r"data de nascimento|nasceu",
            "card": r"número do (seu )?cartão de (crédito|débito)",
            "numeric code": r"código (postal|de (segurança|verificação))|cep|cpf|nif|pin|ramal|ddd",
            "code": r"código|referência|localizador|placa|matrícula",
            "number": r"números?|dígitos?|algarismos|seu (telefone|celular|telemóvel)",
            "spelling": r"soletr\w+|se escreve",
        },
        not_understood=(
            r"\bnão (o |a |te )?(consegui |consigo )?(entend|perceb|compreend|ouvi)"
            r"|\b(pode|poderia|podia) repetir(,? por favor)?\?"
        ),
        again=r"de novo|novamente|outra vez|mais uma vez|rep[ei]t\w+|ainda está (aí|na linha)",
    ),
    Numbers(
        more={"duas": 2, "quatorze": 14, "dezesseis": 16, "dezessete": 17, "dezenove": 19},
        ambiguous={"um": 1, "meia": 6},
        repeats={"duplo": "double", "triplo": "triple"},
        corrections=word_set("não desculpe desculpa perdão aliás"),
    ),
)
