import argparse

from chatsite.gateway.local.cache import model_file
from chatsite.gateway.local.progress import ProgressReporter
from chatsite.gateway.local.source import DEFAULT_REPOSITORY, ModelSource

parser = argparse.ArgumentParser(
    prog="python -m chatsite.gateway.local", description="Put a model in the cache and print its path."
)
parser.add_argument("repository", nargs="?", default=DEFAULT_REPOSITORY, help="default: %(default)s")
if source := ModelSource.parse(parser.parse_args().repository):
    progress = ProgressReporter(source.name)
    with progress.exiting_on_failure():
        print(model_file(source, progress))
