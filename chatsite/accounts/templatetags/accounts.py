from django import template

from chatsite.accounts.invitations import has_operator

register = template.Library()
register.simple_tag(has_operator)
