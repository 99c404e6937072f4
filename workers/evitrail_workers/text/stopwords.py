"""English words that say nothing about a text's subject."""

_ARTICLES = "a an the this that these those each every any some such both either other own same"
_PRONOUNS = (
    "i me my myself we us our ours ourselves you your yours yourself yourselves he him his "
    "himself she her hers herself it its itself they them their theirs themselves"
)
_QUESTIONS = "what which who whom whose when where why how"
_VERBS = (
    "am is are was were be been being have has had having do does did doing can could "
    "shall should will would might must"
)
_LINKS = (
    "and but or nor if then than because as until while so of at by for with about against "
    "between into through during before after above below to from up down in out on off over "
    "under again further once here there all few more most no not only too very just also"
)
_CONTRACTIONS = (
    "i'm i've i'd i'll you're you've we're we've they're don't doesn't didn't isn't aren't "
    "wasn't weren't can't won't couldn't shouldn't wouldn't hasn't haven't"
)

ENGLISH = frozenset(
    " ".join((_ARTICLES, _PRONOUNS, _QUESTIONS, _VERBS, _LINKS, _CONTRACTIONS)).split()
)
