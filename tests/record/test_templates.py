import pytest

from otel_evidence.record.templates import Template, items_of

LINES = [{"site": "north", "sku": "x", "count": 1}, {"site": "south", "sku": "y", "count": 2}]
ORDERS = [{"id": 1, "lines": LINES}, {"id": 2, "lines": LINES[:1]}]


@pytest.mark.parametrize(
    ("template", "values", "texts"),
    [
        ("s:{lines.site}/{lines.sku}", {"lines": LINES}, ["s:north/x", "s:south/y"]),
        ("s:{shop}/{lines.sku}", {"shop": 7, "lines": LINES}, ["s:7/x", "s:7/y"]),
        ("s:{o.id}/{o.lines.sku}", {"o": ORDERS}, ["s:1/x", "s:1/y", "s:2/x"]),
        ("s:{a}/{b}", {"a": [1, 2], "b": [3, 4]}, ["s:1/3", "s:1/4", "s:2/3", "s:2/4"]),
        ("s:{l.a}/{l.b}", {"l": [{"a": 1}, {"b": 2}, {"a": 3, "b": 4}]}, ["s:3/4"]),
        ("s:{to}", {"to": ["a", "a"]}, ["s:a", "s:a"]),
        ("s:{to}", {"to": '["a"]'}, ['s:["a"]']),
        ("s:{to}", {"to": b"ab"}, ["s:6162"]),
        ("s:{d.to}", {"d": '{"to": ["a", "b"]}'}, ["s:a", "s:b"]),
        ("s:{d.to}", {"d": '{"to": "a", "to": "b"}'}, []),
        ("s:{d.to}", {"d.to": 5}, ["s:5"]),
        ("s:all", {}, ["s:all"]),
    ],
)
def test_a_template_gives_one_text_for_each_item(template, values, texts):
    assert Template(template).fill(values) == texts


def test_an_item_has_its_own_values_and_the_whole_of_the_others():
    values = {"lines": [*LINES, {"count": 3}], "tags": ["a", "b"]}
    items = items_of(Template("sku:{lines.sku}"), ["lines.count", "tags"], values)
    assert [(item.target, item.values["lines.count"], item.values["tags"]) for item in items] == [
        ("sku:x", 1, ["a", "b"]),
        ("sku:y", 2, ["a", "b"]),
        (None, 3, ["a", "b"]),
    ]
