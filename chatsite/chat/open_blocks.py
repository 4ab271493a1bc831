"""Closes what a piece of Markdown leaves open, so that the text after it does not fall inside."""

import re
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_MAY_OPEN = re.compile(r"```|~~~|\$\$|\\\[|\\begin|<[!?pstPST]")
_CONTAINERS = re.compile(r"(?:[ \t>]|[-+*][ \t]|\d{1,9}[.)][ \t])*")
_HTML_ENDS = {
    **{f"<{name}": f"</{name}>" for name in ("pre", "script", "style", "textarea")},
    "<!--": "-->",
    "<?": "?>",
    "<![cdata[": "]]>",
    "<!": ">",
}
_HTML_START = re.compile(r"<(?:pre|script|style|textarea)(?![^\s>])|<!--|<\?|<!\[cdata\[|<!(?=[a-z])")
# Code spans and escapes are matched only to be passed over.
_MATH_MARK = re.compile(r"(`+)[^`\n]+\1|\\(?:begin|end)\{[A-Za-z]+\*?\}|\\.|\$+")
_TEX_SIGN = re.compile(r"[\\^_={+]")
_WORD = re.compile(r"[^\W\d]{3}")
_MATH_ENDS = {"$$": "$$", "\\[": "\\]"}
_LOOK_AHEAD = 200


@cache
def _parser() -> "MarkdownIt":
    """Loaded by the first export, to keep an idle server small."""
    from markdown_it import MarkdownIt

    return MarkdownIt().disable(["inline", "reference"])


class _Opening(NamedTuple):
    block: "Token"
    position: int
    closer: str


def closed(text: str) -> str:
    """`text`, followed by the end of its open code fence, HTML block or displayed formula, if it has one."""
    if not _MAY_OPEN.search(text):
        return text
    # With a final line break, the parser counts a last line that is blank as any other.
    lines = re.split(r"\r\n?|\n", text.removesuffix("\n"))
    blocks = [token for token in _parser().parse("\n".join(lines) + "\n") if token.map and not token.nesting]
    for block, position, closer in filter(None, (_open_code(blocks, len(lines)), _open_formula(blocks))):
        opening = lines[_lines_of(block).start + block.content.count("\n", 0, position)]
        # Inside a list or a quotation, the closing line must be as well.
        indent = re.sub(r"[^>\t]", " ", _CONTAINERS.findall(opening)[0])
        text = text.removesuffix("\n") + f"\n{indent}{closer}"
    return text


def _lines_of(block: "Token") -> range:
    return range(*block.map or [0])


def _open_code(blocks: list["Token"], line_count: int) -> _Opening | None:
    """A block that stops short of the last line was ended by its list or quotation."""
    for block in [last for last in blocks[-1:] if _lines_of(last).stop == line_count]:
        if block.type == "fence" and len(_lines_of(block)) < block.content.count("\n") + 2:
            return _Opening(block, 0, block.markup)
        html = block.content.lstrip().lower() if block.type == "html_block" else ""
        if (start := _HTML_START.match(html)) and _HTML_ENDS[start[0]] not in html:
            return _Opening(block, 0, _HTML_ENDS[start[0]])
    return None


def _open_formula(blocks: list["Token"]) -> _Opening | None:
    """A formula may span several blocks, since its lines can look like a list or a heading."""
    opened: _Opening | None = None
    for block in blocks:
        for mark in _MATH_MARK.finditer(block.content if block.type == "inline" else ""):
            if opened:
                opened = None if mark[0] == opened.closer else opened
            elif (closer := _formula_end(mark[0])) and _opens_formula(mark, closer, block is blocks[-1]):
                opened = _Opening(block, mark.start(), closer)
    return opened


def _formula_end(mark: str) -> str | None:
    return mark.replace("begin", "end", 1) if mark.startswith("\\begin") else _MATH_ENDS.get(mark)


def _opens_formula(mark: re.Match[str], closer: str, is_in_last_block: bool) -> bool:
    """`$$` is also a restaurant's price and a shell's process id."""
    paragraph, after = mark.string, mark.string[mark.end() : mark.end() + _LOOK_AHEAD]
    if closer in after:
        return True
    if paragraph[mark.start() - 1 : mark.start()] in ("", "\n"):
        return bool(_TEX_SIGN.search(after)) or not _WORD.search(after.partition("\n")[0])
    return bool(_TEX_SIGN.search(after)) and (is_in_last_block or paragraph.find(closer, mark.end()) >= 0)
