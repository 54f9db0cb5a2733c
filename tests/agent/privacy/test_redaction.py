"""After a secure entry, the secret is hidden and nothing else is."""

import pytest

from trunkline.agent.privacy.redaction import HIDDEN, Redactor

CARD = "4111111111111234"


def redacted(text):
    redactor = Redactor()
    for secret in (CARD, "123", "2027", "771204"):
        redactor.remember(secret)
    return redactor.redact(text)


@pytest.mark.parametrize(
    "text",
    [
        '{"paid_at": "2027-01-05 14:30:00", "count": 123, "items": [{"id": 123}]}',
        "Your tracking number is 9400111899223197428490, or 9400 1118 9922 3197 4284 90.",
        "We open 0900-1700, 0900-1300 on Saturdays.",
        "123 Main Street",
        "It goes to 123 Main Street, room 123. Order 123 has shipped, with 123 items.",
        "It is $123, or $1.23 for order 91231. The total is 123. It is 12.3, or 123.50.",
        "It expires in 2027. Call 555-123-4567. The area code is 123.",
        "Your card ends in 1234.",
        '{"total": 411.11, "zipCode": 123} It is $11,111.',
        "El código postal es 2027. El código de área es 123. Son 123 euros. Caduca en 2027.",
        "Le code postal est 2027. Il codice postale è 2027. O código do país é 123.",
        "Ich habe 123 Artikel. Der Fehlercode ist 123. Ho 123 punti. C'est 123 rue Haute.",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redacted(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "The code is <123>, for 123 Main Street.",
        '{"cvv": "<123>", "card_pin": <2027>, "at": "2027-01-05"}',
        "That is <1 2 3>. You entered <123>. Was it <one two three>?",
        "<123>#",
        'Is <123> correct? Yes, <123> is right. I heard <123>. {"securityCode":"<123>"}',
        "ValueError: <123>",
        "Paid with <4111-1111-1111-1234> <123> on 2027-01-05 14:30:00.",
        f"Ref 77{'<' + CARD + '>'}9, 3 items",
        "Was it <four " + "one " * 12 + "two three four>? Then pay 20 dollars.",
        "It starts <4111 1111>, and room <771204> is yours.",
        "Su clave es <123>. La contraseña: <2027>. Ha marcado <123>. ¿Es <123>? <123> es correcto",
        "Votre mot de passe est <123>. Vous avez saisi <123> et validé. C'est <123>.",
        "Der Sicherheitscode lautet <123>. Sie haben <123> eingegeben. Ist <123> richtig?",
        "Ihr Passwort ist <2027>. Die Kartenprüfnummer ist <123>. Ich habe <123> verstanden.",
        "Le cifre sono <123>. Ha digitato <123>. Allora <123> è corretto. Ho capito <123>.",
        "A senha é <123>. Você digitou <123>. Então <123> está correto. Os dígitos são <123>.",
    ],
)
def test_only_the_secret_goes(text):
    parts = text.replace(">", "<").split("<")
    assert redacted("".join(parts)) == HIDDEN.join(parts[::2])
