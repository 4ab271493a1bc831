"""One paid call: its hold, the request, checkpoints, the cancel and the close. It knows no chat or socket."""
