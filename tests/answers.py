"""SQuAD's scores for the span that a model's logits choose."""

import re
import string
from collections import Counter
from typing import Any

import numpy as np


def words(text: str) -> list[str]:
    letters = "".join(c for c in text.lower() if c not in string.punctuation)
    return re.sub(r"\b(?:an?|the)\b", " ", letters).split()


def score(found: str, answers: list[str]) -> tuple[bool, float]:
    """Exact match and F1, against the answer that suits each best."""
    pairs = [(words(found), words(answer)) for answer in answers]
    common = [(Counter(a) & Counter(b)).total() for a, b in pairs]
    f1 = [n and 2 * n / (len(a) + len(b)) for n, (a, b) in zip(common, pairs, strict=True)]
    return max(a == b for a, b in pairs), max(f1)


def span_scores(label: dict[str, Any], starts: Any, ends: Any) -> tuple[bool, float]:
    inside = np.array([span is not None for span in label["offsets"]])
    allowed = np.tril(np.triu(np.outer(inside, inside)), 29)
    sums = np.where(allowed, np.add.outer(starts[0], ends[0]), -np.inf)
    first, last = np.unravel_index(sums.argmax(), sums.shape)
    found = label["text"][label["offsets"][first][0] : label["offsets"][last][1]]
    return score(found, label["answers"])
