import pytest

from trunkline.sim.scenarios.checks.values import fits
from trunkline.sim.scenarios.steps import Containing


@pytest.mark.parametrize(
    ("wanted", "right", "wrong"),
    [
        ("1234", ["1234", 1234, 1234.0], ["12345", "01234", 123, None, ["1234"]]),
        ("12.50", [12.5, "12.50"], [1250, "12.5"]),
        ("1", [1], [True]),
        ("Resolved", ["resolved", " RESOLVED"], ["not resolved", ""]),
        ("order | return", ["order", "return"], ["other", "order | return"]),
        ("yes", [True, "Yes"], [False, 1, None]),
        ("false", [False], [None, 0, "", True]),
        ("null", [None], [False, "", 0]),
        ("sNaN", ["snan"], [1.0]),
        (Containing("order 12"), ["About Order twelve."], ["order 123", None, 12]),
        (["a", "2"], [["a", 2]], [["a"], [2, "a"], ["a", 2, 3], "a2"]),
        (
            {"to": {"city": "Bath"}},
            [{"to": {"city": "bath", "zip": 1}}],
            [{"to": "Bath"}, {}, None],
        ),
    ],
)
def test_a_value_fits_only_what_means_the_same(wanted, right, wrong):
    assert [value for value in right + wrong if fits(value, wanted, "en")] == right
