"""Makes text safe for a database and for JSON."""


def storable(text: str) -> str:
    """`text` without NULs, with surrogate pairs joined and lone surrogates replaced."""
    text = text.replace("\0", "")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return text
