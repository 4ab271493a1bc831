"""Where operators manage providers, models and prices."""

from django.contrib import admin

from chatsite.catalog.admin.models import ModelAdmin
from chatsite.catalog.admin.providers import ProviderAdmin
from chatsite.catalog.models import Model, Provider

admin.site.register(Provider, ProviderAdmin)
admin.site.register(Model, ModelAdmin)
