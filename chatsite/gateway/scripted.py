"""The scripted model: the same request always gets the same reply."""

import asyncio
import re
from collections.abc import AsyncGenerator, Iterable, Iterator
from itertools import chain, cycle, islice

from chatsite.gateway import samples
from chatsite.gateway.directives import Directives, question_and_earlier_turns
from chatsite.gateway.errors import context_exceeded
from chatsite.gateway.jobs import Job, Prompt
from chatsite.gateway.outputs import EndOfOutput, ModelOutput, Token
from chatsite.gateway.settings import GatewaySettings

MODEL_IDS = ("scripted", "z-ai/glm-5.2", "deepseek-v4-flash")
# About four bytes a token in English and one token a character in Chinese, as with real tokenizers.
TOKEN = re.compile(r" ?[A-Za-z]{1,6}| ?[0-9]{1,3}| ?[!-/:-@\[-`{-~]{1,2}|\s{1,8}|.", re.S)
TOKENS_PER_TURN = 3
LONGEST_QUOTE = 200
TOKENS_BETWEEN_YIELDS = 32


def model_output(job: Job, prompt: Prompt, directives: Directives, settings: GatewaySettings) -> ModelOutput:
    prompt_tokens = _count_prompt(prompt, settings.context_length)
    reasoning = (Token(text, reasoning=True) for text in _repeated(samples.REASONING, directives.think))
    answer = map(Token, _until_stop(_answer(prompt, directives, settings), job.stop))
    pace = settings.pace if directives.pace is None else directives.pace
    return ModelOutput(prompt_tokens, _paced(chain(reasoning, answer), job.cap, pace, directives))


def _count_prompt(prompt: Prompt, context_length: int) -> int:
    """Counting stops at the window, so that a huge prompt is refused quickly."""
    texts = [prompt] if isinstance(prompt, str) else [turn.text for turn in prompt]
    count = 0 if isinstance(prompt, str) else TOKENS_PER_TURN * len(prompt)
    count += sum(1 for _ in islice(chain.from_iterable(map(TOKEN.finditer, texts)), context_length + 1))
    if count > context_length:
        raise context_exceeded(count, context_length)
    return count


def _answer(prompt: Prompt, directives: Directives, settings: GatewaySettings) -> Iterable[str]:
    if directives.say is not None:
        return TOKEN.findall(directives.say)
    if directives.count is not None:
        return (f"{number} " for number in range(1, directives.count + 1))
    length = (settings.tokens or None) if directives.tokens is None else directives.tokens
    if length is None and directives.sample is None:
        return TOKEN.findall(_usual_answer(prompt))
    text = samples.SAMPLES[directives.sample or "prose"]
    length = len(TOKEN.findall(text)) if length is None else length
    if directives.sample == "code":
        return islice(chain(["```python\n"], _repeated(text, max(0, length - 2)), ["\n```"]), length)
    return _repeated(text, length)


def _usual_answer(prompt: Prompt) -> str:
    question, earlier = question_and_earlier_turns(prompt)
    quote = " ".join(question.split())
    if len(quote) > LONGEST_QUOTE:
        quote = quote[:LONGEST_QUOTE] + "…"
    return samples.ANSWER.format(question=quote, earlier=earlier, turns="turn" if earlier == 1 else "turns")


def _repeated(text: str, length: int) -> Iterator[str]:
    return islice(cycle(match[0] for match in TOKEN.finditer(text)), length)


def _until_stop(tokens: Iterable[str], stops: list[str]) -> Iterator[str]:
    if not stops:
        yield from tokens
        return
    tokens = list(tokens)
    text = "".join(tokens)
    remaining = min((at for stop in stops if (at := text.find(stop)) >= 0), default=len(text))
    for token in tokens:
        if remaining <= 0:
            return
        yield token[:remaining]
        remaining -= len(token)


async def _paced(
    tokens: Iterable[Token], cap: int | None, pace: float, directives: Directives
) -> AsyncGenerator[Token | EndOfOutput, None]:
    clock = asyncio.get_running_loop().time
    start = clock()
    for index, token in enumerate(tokens):
        if index == cap:
            yield EndOfOutput("length")
            return
        if directives.pause and index == directives.pause_after:
            await asyncio.sleep(directives.pause)
            start += directives.pause
        # Each token has its own due time, so the pace holds on a busy machine.
        wait = start + index / pace - clock() if pace else 0
        if wait > 0 or (index + 1) % TOKENS_BETWEEN_YIELDS == 0:
            await asyncio.sleep(wait)
        yield token
    yield EndOfOutput("stop")
