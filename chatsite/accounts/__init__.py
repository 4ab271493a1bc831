"""Who is chatting: a guest's browser or a signed-in user."""
