from django.contrib import admin
from django.urls import include, path

urlpatterns = [
    path("", include("chatsite.chat.urls")),
    path("", include("chatsite.server.urls")),
    path("accounts/", include("chatsite.accounts.urls")),
    path("admin/", admin.site.urls),
]
