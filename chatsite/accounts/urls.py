from django.contrib.auth.views import PasswordChangeDoneView
from django.urls import path

from chatsite.accounts import views

app_name = "accounts"
urlpatterns = [
    path("sign-in/", views.SignIn.as_view(), name="sign_in"),
    path("sign-out/", views.SignOut.as_view(), name="sign_out"),
    path("password/", views.ChangePassword.as_view(), name="password"),
    path(
        "password/changed/",
        PasswordChangeDoneView.as_view(template_name="accounts/password_changed.html"),
        name="password_changed",
    ),
    path("join/<slug:token>/", views.join, name="join"),
    path("recover/<slug:uidb64>/<slug:token>/", views.Recover.as_view(), name="recover"),
]
