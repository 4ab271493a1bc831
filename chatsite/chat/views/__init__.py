"""The HTTP side of chatting: pages, fragments and exports."""
