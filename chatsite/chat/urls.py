from django.urls import path

from chatsite.chat.views import changes, costs, exports, history, local_chats, outlook, pages, turns, usage

urlpatterns = [
    path("", pages.chat_page, name="new-chat"),
    path("c/<uuid:chat_id>/", pages.chat_page, name="chat"),
    path("c/<uuid:chat_id>/turns/", turns.branch),
    path("c/<uuid:chat_id>/turns/<uuid:key>/", turns.one_turn),
    path("c/<uuid:chat_id>/turns/<uuid:key>/cost/", costs.explanation),
    path("c/<uuid:chat_id>/turns/<uuid:key>/show/", changes.show_branch),
    path("c/<uuid:chat_id>/rename/", changes.rename),
    path("c/<uuid:chat_id>/pin/", changes.pin),
    path("c/<uuid:chat_id>/delete/", changes.delete),
    path("c/<uuid:chat_id>/export.md", exports.as_markdown),
    path("c/<uuid:chat_id>/export.json", exports.as_json),
    path("chats/", history.chat_list),
    path("chats/export.json", exports.everything, name="export-chats"),
    path("chats/delete/", changes.delete_everything, name="delete-chats"),
    path("chats/local/", local_chats.take_local_chats, name="local-chats"),
    path("outlook/", outlook.next_message),
    path("usage/", usage.usage_page, name="usage"),
]
