import argparse

from chatsite.gateway import cli

parser = argparse.ArgumentParser(prog="python -m chatsite.gateway", description="Serve the demo gateway.")
cli.add_arguments(parser)
cli.run(vars(parser.parse_args()))
