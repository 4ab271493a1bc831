"""The texts that the scripted model repeats."""

ANSWER = """\
This is a **scripted** reply, not a real model. You wrote:

> {question}

I saw {earlier} earlier {turns} in this chat. \
For a longer reply that you can stop, send `/tokens 500 /pace 30`."""

REASONING = "Let me think about what is being asked, and then check each step before I give the answer. "

PROSE = """\
A river begins as rain on a hillside. The water gathers in small streams, and each one carries a little \
soil toward the valley below. Over many years the channel grows wider and slower, bending around anything \
harder than itself.

Towns appear where the water is shallow enough to cross. People build a bridge, then a market, and later \
a harbour for the boats that bring timber and grain from the country upstream.

"""

CHINESE = """\
河流起源于山坡上的雨水。雨水汇成小溪，每条小溪都把一点泥土带向山谷。许多年以后，河道变得又宽又缓。

人们在水浅的地方建起村镇，先修桥，再开集市，后来又造了码头，迎接从上游运来木材和粮食的船。

"""

CODE = """\
def moving_average(values, window):
    total = sum(values[:window])
    averages = [total / window]
    for old, new in zip(values, values[window:]):
        total += new - old
        averages.append(total / window)
    return averages

"""

MARKDOWN = """\
## A scripted tour

Text can be **bold**, *italic* or `code`. It costs **$1.50** now and $4 later, while $x^2$ is math.

1. Ask a question.
2. Stop the reply whenever you like.
   - The text so far is kept.

| Tokens | Price per million |
|---|--:|
| Input | $0.82 |
| Output | $2.55 |

```python
def cost(tokens, price):
    return tokens * price / 1_000_000
```

> **注意：**这是脚本生成的回复。

$$\\sum_{k=1}^{n} k = \\frac{n(n+1)}{2}$$

"""

SAMPLES = {"prose": PROSE, "chinese": CHINESE, "code": CODE, "markdown": MARKDOWN}
