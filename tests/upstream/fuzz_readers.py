"""Coverage-guided fuzzing of the decoder and the three readers. Any .sse files make a good start:

uv run --with atheris python -m tests.upstream.fuzz_readers -max_total_time=300 -max_len=4000 CORPUS
"""

import sys

import atheris

with atheris.instrument_imports(include=["chatsite"]):
    from chatsite.upstream.profiles import Protocol
    from tests.upstream.calling import read
    from tests.upstream.test_fuzzing import assert_sane


def read_every_way(data):
    middle = len(data) // 2
    for protocol in Protocol:
        assert_sane(read(data[:middle], data[middle:], protocol=protocol))


atheris.Setup(sys.argv, read_every_way)
atheris.Fuzz()
