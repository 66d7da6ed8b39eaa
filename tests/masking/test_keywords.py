import random

import pytest

from collector.masking.keywords import Keywords


@pytest.mark.parametrize("seed", range(20))
def test_every_word_is_found_though_words_overlap_and_whether_they_are_rare_or_many(seed):
    rng = random.Random(seed)
    words = sorted({"".join(rng.choices("abc", k=rng.randrange(2, 7))) for _ in range(rng.choice([3, 150]))})
    gap = rng.choice([1, 40, 30_000])
    text = "".join("".join(rng.choices("abc", k=9)) + "é" * rng.randrange(gap) for _ in range(rng.choice([1, 12])))
    starts = [at for at, letter in enumerate(text) if letter != "é"]
    expected = [(at, word) for at in starts for word in sorted(words, key=len)[::-1] if text.startswith(word, at)]
    assert list(Keywords(words).find(text)) == expected
