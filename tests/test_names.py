"""A search for a class's name finds one class."""

import re
from collections import Counter

from tests.support.site import ROOT

REQUIRED_BY_DJANGO = {"Command", "Meta", "Migration"}


def test_each_class_name_is_used_once():
    sources = (path.read_text("utf-8") for path in ROOT.glob("chatsite/**/*.py"))
    uses = Counter(name for source in sources for name in re.findall(r"(?m)^ *class _*(\w+)[(:\[]", source))
    assert {name for name, count in uses.items() if count > 1} == REQUIRED_BY_DJANGO
