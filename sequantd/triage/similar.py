"""Which issues may be about the same thing, by the words of their titles. The agent judges whether they are."""

import re
from collections import Counter
from collections.abc import Mapping

from sequantd.model.issue import Issue
from sequantd.model.refs import IssueRef

MAX_SIMILAR = 8
WORD = re.compile(r"[^\W_]{3,}")
WEIGHT_IN_BODY = 0.5  # of a word that is not in the issue's own title


class Titles:
    """The titles of a repository's issues."""

    def __init__(self, titles: Mapping[IssueRef, str]) -> None:
        self._words = {ref: _words(title) for ref, title in titles.items()}
        self._counts = Counter(word for words in self._words.values() for word in words)

    def similar_to(self, ref: IssueRef, issue: Issue) -> list[IssueRef]:
        """Return the other issues that share words with this one, the best first. A rare word counts for more."""
        weights = dict.fromkeys(_words(issue.body), WEIGHT_IN_BODY) | dict.fromkeys(_words(issue.title), 1)
        scores = {}
        for other, words in self._words.items():
            score = sum(weights.get(word, 0) / self._counts[word] for word in sorted(words))
            if score and other != ref:
                scores[other] = score
        return sorted(scores, key=scores.__getitem__, reverse=True)[:MAX_SIMILAR]


def _words(text: str) -> set[str]:
    return set(WORD.findall(text.casefold()))
