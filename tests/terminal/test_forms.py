import pytest

from crosstie.terminal.forms import fields

COLOURS = {"oneOf": [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]}
SEVERAL = {"type": "array", "items": {"enum": ["a", "b", "c"]}, "maxItems": 2}


def field(schema):
    (only,) = fields({"properties": {"answer": schema, "broken": 7}, "required": ["answer"]})
    return only


@pytest.mark.parametrize(
    ("schema", "typed", "value"),
    [
        ({"type": "string"}, " hello ", "hello"),
        ({"type": "boolean"}, "Yes", True),
        ({"type": "boolean", "default": False}, "", False),
        ({"type": "integer"}, "-3", -3),
        ({"type": "number"}, "2.5", 2.5),
        (COLOURS, "2", "g"),
        (COLOURS, "RED", "r"),
        (SEVERAL, "1 3", ["a", "c"]),
        (SEVERAL, "b, 2, A,", ["b", "a"]),
    ],
)
def test_what_is_typed_becomes_the_fields_value(schema, typed, value):
    assert field(schema).parse(typed) == value


@pytest.mark.parametrize(
    ("schema", "typed", "remedy"),
    [
        ({"type": "string"}, " ", "needs an answer"),
        ({"type": "string", "minLength": 3}, "ab", "at least 3 characters"),
        ({"type": "boolean"}, "maybe", "y or n"),
        ({"type": "integer"}, "2.5", "a whole number"),
        ({"type": "number"}, "nan", "a number"),
        (COLOURS, "3", "from 1 to 2"),
        (SEVERAL, "1 2 3", "at most 2 choices"),
    ],
)
def test_a_wrong_answer_is_told_what_to_type(schema, typed, remedy):
    with pytest.raises(ValueError, match=remedy):
        field(schema).parse(typed)


def test_choices_are_numbered_and_an_optional_field_can_be_skipped():
    (colour,) = fields({"properties": {"colour": {**COLOURS, "description": "Pick\x1b"}}})
    assert colour.help() == [r"Pick\x1b (Enter to skip)", "  1. Red", "  2. Green"]
    assert colour.parse("") is None
