"""Periodic work, and the seconds between runs."""

from chatsite import database
from chatsite.console.rollups import fold


async def fold_charges() -> None:
    steps = fold.steps()
    while await database.run_aside(lambda: next(steps, False)):
        pass


JOBS = [(fold_charges, 2)]
