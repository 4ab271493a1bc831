"""How near token estimates come to a provider's count: `uv run python -m tests.bench.estimates`.

A real model writes each reply. The estimate is made as the site would make it, knowing only the replies
before it, and replies of 100 tokens or fewer teach but are not scored. Recorded streams in
../shared/streams are scored with no calibration.
"""

import argparse
import json
import random
import statistics
import timeit
from collections import defaultdict
from pathlib import Path

import httpx

from chatsite.ledger import tokens
from chatsite.ledger.calibration import Sample, calibrated
from tests.gateway.harness import run_llama_server
from tests.upstream.calling import read

STREAMS = Path(__file__).resolve().parents[3] / "shared" / "streams"
SHORTEST_SCORED = 100
SUBJECTS = {
    "English": (
        "Explain {} in detail.",
        "how tides work|the fall of Rome|how to bake bread|vaccines|inflation|jazz|volcanoes|chess openings|"
        "how to train a puppy|photosynthesis|renting a flat|the rules of tennis|black holes|sleep|maps",
    ),
    "Chinese": (
        "请用中文详细介绍{}。",
        "长城的历史|怎样学习数学|春节的习俗|如何做饺子|人工智能|中国的河流|运动的好处|唐诗|环境保护|"
        "怎样找工作|四季的变化|茶文化|城市交通|读书的意义|家庭教育",
    ),
    "code": (
        "Write {}. Give only code.",
        "a Python class for a linked list|a JavaScript to-do list|quicksort in C|a SQL schema for a library|"
        "a Java bank account class|a Python CSV report script|a Go HTTP server|an HTML sign-up form|"
        "a Bash backup script|a Rust stack with tests|a React counter|a Python matrix class|"
        "a C++ binary tree|CSS for a navigation bar|a Python tic-tac-toe game",
    ),
}


def local_replies(seed, rounds):
    chance = random.Random(seed)
    asks = [(kind, form.format(each)) for kind, (form, all_) in SUBJECTS.items() for each in all_.split("|")]
    with run_llama_server() as llama, httpx.Client(trust_env=False, timeout=600) as http:
        for kind, prompt in chance.sample(asks * rounds, len(asks) * rounds):
            body = {"messages": [{"role": "user", "content": prompt}], "temperature": 0.7}
            body |= {"max_tokens": chance.randint(110, 300), "seed": chance.randrange(2**31)}
            body |= {"stream": True, "stream_options": {"include_usage": True}}
            headers = {"Authorization": f"Bearer {llama.api_key}", "Connection": "close"}
            response = http.post(f"{llama.base_url}/chat/completions", json=body, headers=headers)
            yield kind, prompt, read(response.raise_for_status().content)


def score_local(replies):
    errors, calibration, samples, taught = defaultdict(list), {}, [], set()
    # llama.cpp fails a reply that ends in the middle of a character.
    whole = (each for each in replies if each[2].outcome.usage)
    for number, (kind, prompt, reply) in enumerate(whole, 1):
        usage, deltas = reply.outcome.usage, reply.outcome.deltas
        asked, size, billed = tokens.measure(prompt), tokens.measure(reply.answer), usage.output_tokens
        if billed > SHORTEST_SCORED:
            errors[f"{kind}, uncalibrated"].append(tokens.estimate(size, {}) / billed - 1)
            if kind in taught:
                guess = max(tokens.estimate(size, calibration), tokens.fewest_in(deltas, calibration))
                errors[f"{kind}, calibrated"].append(guess / billed - 1)
        if kind in taught:
            guess = tokens.estimate_prompt(asked, 1, calibration) + tokens.hidden_prompt(calibration)
            errors["prompts, calibrated"].append(guess / usage.input_tokens - 1)
        samples.append(Sample(number, asked, 1, size, usage.input_tokens, billed, 0, deltas))
        calibration, _ = calibrated(calibration, samples[-20:])
        taught.add(kind)
    return errors


def score_recordings():
    """Only those that show all the text that they bill."""
    for name, expected in json.loads((STREAMS / "expected.json").read_text(encoding="utf-8")).items():
        result = read((STREAMS / name).read_bytes(), protocol=expected["protocol"])
        billed, text = expected.get("output_tokens", 0), result.reasoning + result.answer
        if billed > SHORTEST_SCORED and result.reasoning:
            yield name, tokens.estimate(tokens.measure(text), {}), billed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=1, help="how many times each of 45 questions is asked")
    options = parser.parse_args()
    for name, estimate, billed in score_recordings() if STREAMS.is_dir() else ():
        print(f"{name}: {estimate} for {billed} ({estimate / billed - 1:+.0%})")
    replies = list(local_replies(options.seed, options.rounds))
    for name, errors in sorted(score_local(replies).items()):
        sizes = [abs(error) for error in errors]
        print(
            f"{name}: {sum(size <= 0.1 for size in sizes)} of {len(sizes)} within 10%, "
            f"median error {statistics.median(sizes):.1%}, worst {max(errors, key=abs):+.0%}"
        )
    text = "".join(reply.answer for _, _, reply in replies)
    seconds = min(timeit.repeat(lambda: tokens.measure(text), number=1, repeat=50))
    print(f"measuring takes {seconds / len(text.encode()) * 1e9:.1f} ns a byte")


if __name__ == "__main__":
    main()
