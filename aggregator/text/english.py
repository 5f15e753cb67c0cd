"""What a search knows of English: which words carry no subject, and which are forms of one."""

import re

from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

STOP_WORDS = frozenset(
    """a about above after again against all also am an and any are as at be because been before
    being below between both but by can cannot could did do does doing during each few for from
    further had has have having he her here hers herself him himself his how i if in into is it its
    itself just me might more most must my myself no nor not of on once only or other our ours
    ourselves over own same shall she should so some such than that the their theirs them
    themselves then there these they this those through to too under until us very was we were what
    when where which while who whom whose why will with would you your yours yourself""".split()
)

_CONTRACTION = re.compile(r"([a-z]+)(?:n['’]t|['’](?:ll|re|ve|d|m))", re.IGNORECASE)
_STEMMER = TextAnalyzerBuilder(Tokenizer.whitespace()).filter(Filter.stemmer("english")).build()

# How what the stemmer takes off can begin, and how it can go on after its first letter.
_ENDINGS_BEGIN = "a e i o y l ful ment ness".split()
_ENDINGS_GO_ON = "a e i o y l ful ment n d r".split()

# Forms that no suffix rule relates. Ambiguous ones (left, saw, bit, lay) are left out.
_IRREGULAR = [
    forms.split("/")
    for forms in """begin/began/begun break/broke/broken bring/brought build/built buy/bought
    catch/caught child/children choose/chose/chosen come/came draw/drew/drawn drive/drove/driven
    eat/ate/eaten feel/felt find/found fly/flew/flown forget/forgot/forgotten freeze/froze/frozen
    get/got/gotten give/gave/given go/went/gone/goes grow/grew/grown hang/hung hide/hid/hidden
    hold/held index/indices keep/kept know/knew/known lose/lost make/made meet/met
    override/overrode/overridden overwrite/overwrote/overwritten pay/paid rebuild/rebuilt
    rewrite/rewrote/rewritten run/ran say/said sell/sold send/sent show/shown sleep/slept
    speak/spoke/spoken spend/spent take/took/taken teach/taught tell/told think/thought
    throw/threw/thrown understand/understood win/won write/wrote/written""".split()
]


def is_contraction(text: str) -> bool:
    return _CONTRACTION.fullmatch(text) is not None


def stems(words: list[str]) -> list[str]:
    return _STEMMER.analyze(" ".join(words))


_RELATED_STEMS = {stem: stems(forms) for forms in _IRREGULAR for stem in stems(forms)}


def stems_of(word: str) -> list[str]:
    """The stems of every form of a word: `run` and `ran` for `running`."""
    own = stems([word])
    return list(dict.fromkeys(_RELATED_STEMS.get(own[0], own)))


def shared_start(stem: str) -> str:
    """What every word with this stem starts with: `retr`, since `retry` stems to `retri`."""
    return stem[:-1] if len(stem) > 2 and stem[-1] in "eil" else stem


def places_of_forms(start: str, word: str) -> tuple[list[str], list[str]]:
    """Where to look for the forms of a word with this shared start: whole words, and beginnings.

    No beginning is the word itself, which anything might follow.
    """
    whole = [start, f"{start}s"]
    beginnings = [start + ending for ending in dict.fromkeys([*_ENDINGS_BEGIN, start[-1]])]
    if word in beginnings:
        beginnings.remove(word)
        whole += [word, f"{word}s"]
        beginnings += [word + ending for ending in _ENDINGS_GO_ON]
    return whole, beginnings
