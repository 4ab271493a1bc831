"""The serve command: Daphne, workers, periodic jobs and shutdown."""
