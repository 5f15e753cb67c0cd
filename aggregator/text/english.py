"""What a search knows of English: which words carry no subject, and which are forms of one."""

import re

from aggregator.text.stemming import stemmer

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
_stem_words = stemmer("english")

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
    """The stems that the index keeps. Other languages are stemmed only when searching."""
    return _stem_words(words)


_RELATED_STEMS = {stem: stems(forms) for forms in _IRREGULAR for stem in stems(forms)}


def stems_of(word: str) -> list[str]:
    """The stems of every form of a word: `run` and `ran` for `running`."""
    own = stems([word])
    return list(dict.fromkeys(_RELATED_STEMS.get(own[0], own)))


def shared_start(stem: str) -> str:
    """What every word with this stem starts with: `retr`, since `retry` stems to `retri`."""
    return stem[:-1] if len(stem) > 2 and stem[-1] in "eil" else stem
