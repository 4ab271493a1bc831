"""Every string that is marked for translation is in the Chinese catalogue."""

import ast
import re

from babel.messages.pofile import read_po
from django.utils.translation.template import templatize

from tests.support.site import ROOT

CATALOGUE = ROOT / "chatsite/locale/zh_Hans/LC_MESSAGES/django.po"
# The position of the text among each function's arguments.
MARKERS = {"_": 0, "gettext": 0, "gettext_lazy": 0, "ngettext": 0, "pgettext": 1}
LITERAL = r"""u?(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
CALL_IN_TEMPLATE = re.compile(rf"\b(?:(?:_|n?gettext)\(|pgettext\({LITERAL}, )({LITERAL})")
BLANK = re.compile(r"%\(\w+\)s")


def marked_in_python(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and (position := MARKERS.get(getattr(node.func, "id", ""))) is not None:
            yield ast.literal_eval(node.args[position])


def marked_strings():
    for path in ROOT.glob("chatsite/**/*.py"):
        yield from marked_in_python(path.read_text("utf-8"))
    for path in ROOT.glob("templates/**/*.html"):
        if not {"admin", "console"} & set(path.relative_to(ROOT).parts):
            yield from map(ast.literal_eval, CALL_IN_TEMPLATE.findall(templatize(path.read_text("utf-8"))))


def translations():
    with CATALOGUE.open("rb") as file:
        messages = [message for message in read_po(file) if message.id and not message.fuzzy]
    return dict(
        (each.id[0], each.string[0]) if each.pluralizable else (each.id, each.string) for each in messages
    )


def test_the_catalogue_has_every_marked_string_and_no_other():
    assert set(marked_strings()) == {source for source, translated in translations().items() if translated}


def test_a_translation_has_the_same_blanks_as_its_source():
    for source, translated in translations().items():
        assert set(BLANK.findall(source)) == set(BLANK.findall(translated)), source
