from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

from chatsite.accounts.views import SignOut

urlpatterns = [
    path("", include("chatsite.chat.urls")),
    path("accounts/", include("chatsite.accounts.urls")),
    # The admin's own form would let the old password be guessed without limit.
    path("admin/password_change/", RedirectView.as_view(pattern_name="accounts:password")),
    path("admin/logout/", SignOut.as_view(http_method_names=["post"])),
    path("admin/", admin.site.urls),
]

handler500 = "chatsite.server.outages.server_error"
