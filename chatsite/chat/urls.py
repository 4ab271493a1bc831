from django.urls import path

from chatsite.chat.views import pages

urlpatterns = [path("", pages.chat_page, name="new-chat")]
