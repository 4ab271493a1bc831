"""English that the console's pages and notices share."""

from django.template.defaultfilters import pluralize


def counted(number: int, forms: str) -> str:
    """`forms` is a noun that takes an s, or the singular and the plural with a comma between them."""
    return f"{number:,} {pluralize(number, forms if ',' in forms else f'{forms},{forms}s')}"
