"""The sentences of a prompt that give a rule or a correction, known by their wording."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from aggregator.text.english import STOP_WORDS
from aggregator.text.folding import words

# The cues are in lower case, since ignoring case would double the time.
_LASTING = re.compile(
    r"""\b(?:never|always|ever|from[ ]now[ ]on|going[ ]forward|in[ ](?:the[ ])?future|no[ ]more
    |(?:every|each|next)[ ]time|whenever|any[ ]?more
    |(?<!i[ ]can[ ])(?<!you[ ])(?<!i[ ])remember|rule|convention
    |(?:i|we)(?:['’]ve|[ ]have)?(?:[ ]already|[ ]just)?[ ](?:told|said|asked|agreed|prefer)
    |we[ ](?:only|do[ ]not|don['’]?t)|stop[ ]\w+ing|(?:do[ ]not|don['’]?t)\b.*\bagain
    |никогда|всегда|больше[ ]не
    |niemals|immer|jamais|toujours|nunca|siempre|sempre)\b|不要再|总是""",
    re.VERBOSE,
)
_DESCRIBING = re.compile(
    r"\b(?:(?:is|was|were|it|which) (?:always|never)|(?:always|never)(?= \w+(?:[^su]s|[^be]ed)\b))"
)
"""Says how something behaves, as "it always fails" does, and not what to do."""
_FORBIDDING = re.compile(
    r"""(?:^|[,;:-][ ]|\b(?:and|but|so|also|just|please|pls|you)[ ])
      (?:do[ ]not|don['’]?t|avoid|stop|only|prefer)\b
    |^(?:no|nope|wrong)\b(?![ ]such\b|.*\b[0-9a-f]{20,}\b)
    |\b(?:should|must)(?:n['’]?t|[ ]not|[ ]only)\b
    |\b(?:not[ ]allowed|no[ ]need|i[ ](?:do[ ]not|don['’]?t)[ ](?:want|like)|нельзя|не[ ]надо)\b
    |\buse\b.*(?:,[ ]not|\binstead)\b|不要""",
    re.VERBOSE,
)
_WISHING = re.compile(
    r"\b(?:should|must|make sure|ensure|instead|rather than|keep|ha(?:ve|s) to|needs? to be"
    r"|why (?:did|are|do) you|you (?:forgot|missed|did not|didn['’]?t)|not what"
    r"|don['’]?t|do not)\b",
)
_NEGATION = re.compile(r"\b(?:never|not?|dont|stop|avoid|не|никогда)\b|n['’]t\b", re.IGNORECASE)
_TELLS_NOTHING = STOP_WORDS | {"need", "want", "use", "sure", "make", "run", "know", "already"}
_CORE_WORDS = 4
_PASTED = re.compile(r"```.*?(?:```|\Z)|<(\w+)>\\?\n.*?</\1>", re.DOTALL)
_NOT_TYPED = re.compile(
    r"(?i)\s*(?:[>|$#{}]|//|\[\S+\] |(?:\S+: )?(?:error|warning|fatal|remote): |"
    r"\d+[:→|\t]|at \S+ \(|\S+:\d+|\[?\d\d[-:\d]{3})"
)
_BREAK = re.compile(r"(?<=[.!?])(?<!\be\.g\.)(?<!\bi\.e\.)\s+|(?<=[。！？])")
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")
_SHORTEST, _LONGEST = 10, 500
_TYPED_CHARACTERS = 1_500  # a longer prompt is mostly pasted, as a review or a plan is


class Rule(NamedTuple):
    sentence: str
    firmness: int
    """3 if it is meant to last, 2 if it forbids or corrects, 1 if it only wishes, or less."""
    cores: tuple[str, ...]
    """The few words from each place where it says that it is meant to last: "we only do patch"."""
    is_negative: bool


def rules_in(prompt: str) -> Iterator[Rule]:
    doubt = 2 * (len(prompt) > _TYPED_CHARACTERS)
    for line in _PASTED.sub("\n", prompt).splitlines():
        if _NOT_TYPED.match(line):
            continue
        for sentence in _BREAK.split(_BULLET.sub("", line).strip().removesuffix("\\")):
            if _SHORTEST <= len(sentence) <= _LONGEST and (firmness := _firmness(sentence)):
                firmness -= doubt + sentence.endswith("?")
                yield Rule(sentence, firmness, _cores(sentence), bool(_NEGATION.search(sentence)))


def _cores(sentence: str) -> tuple[str, ...]:
    sentence = sentence.lower()
    runs = (words(sentence[cue.start() :])[:_CORE_WORDS] for cue in _LASTING.finditer(sentence))
    return tuple(
        " ".join(run) for run in runs if len(run) == _CORE_WORDS and run[-1] not in _TELLS_NOTHING
    )


def _firmness(sentence: str) -> int:
    sentence, descriptions = _DESCRIBING.subn("", sentence.lower())
    kinds = ((3, _LASTING), (2, _FORBIDDING), (1, _WISHING))
    least = min(descriptions, 1)  # "secrets are never logged" may be a wish
    return next((firmness for firmness, cue in kinds if cue.search(sentence)), least)
