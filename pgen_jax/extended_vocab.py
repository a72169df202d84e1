"""One article's vocabulary: the fixed words, then its own."""

from collections.abc import Iterable

from sumlab.text.word_vocab import WordTokenizer


class ExtendedVocab:
    """Numbers the article's unknown words V, V + 1, ... as they first appear.

    Cutting the article short therefore renumbers nothing, and one encoding serves every limit.
    """

    def __init__(self, tokenizer: WordTokenizer, article: str) -> None:
        self._tokenizer = tokenizer
        fixed, size = tokenizer.ids, tokenizer.size
        own: dict[str, int] = {}
        # `or` also passes over id 0, but that is [UNK], and no token has capitals.
        words = tokenizer.split(article)
        self.source = [fixed.get(word) or own.setdefault(word, size + len(own)) for word in words]
        self._own_ids, self._own_words = own, list(own)

    def encode(self, words: Iterable[str]) -> list[int]:
        fixed, own, unknown = self._tokenizer.ids, self._own_ids, self._tokenizer.unknown_id
        return [fixed[word] if word in fixed else own.get(word, unknown) for word in words]

    def decode(self, ids: Iterable[int]) -> list[str]:
        fixed = self._tokenizer
        return [
            fixed.words[id_] if id_ < fixed.size else self._own_words[id_ - fixed.size]
            for id_ in ids
            if id_ not in (fixed.pad_id, fixed.start_id)
        ]
