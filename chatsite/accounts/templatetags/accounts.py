from django import template
from django.conf import settings

from chatsite.accounts.invitations import has_operator
from chatsite.config import Access

register = template.Library()
register.simple_tag(has_operator)


@register.simple_tag
def is_public() -> bool:
    return settings.CHATSITE.access is not Access.LOCAL
