"""Reads and writes HotpotQA's rows: a question, titled paragraphs, an answer and its evidence."""

import reprlib
from collections.abc import Iterable, Sequence
from typing import Any

from sumlab.base.errors import InputError
from sumlab.base.example import Example, Fact
from sumlab.data.columns import Row
from sumlab.data.fields import read_id, read_text, unpack


def is_question(row: Row) -> bool:
    """Whether a row is HotpotQA's. In other datasets, `context` is a text or a list of texts."""
    if "question" not in row and "query" not in row:
        return False
    context = row.get("context")
    if isinstance(context, dict):
        return "sentences" in context
    if isinstance(context, list) and context:
        return isinstance(context[0], list)
    if isinstance(context, str):  # A table's cell.
        return "supporting_facts" in row and context.replace(" ", "").startswith("[[")
    return context == [] and "supporting_facts" in row


def read_question(row: Row, default_id: str, references: Sequence[str], where: str) -> Example:
    """The row as an example. Without `references`, the supporting sentences are its summary."""
    paragraphs = [
        (read_text(title, "context", where), _lines(sentences, where))
        for title, sentences in _pairs(row["context"], "context", "sentences", where)
    ]
    question = "question" if "question" in row else "query"
    facts = row.get("supporting_facts")
    evidence = None if facts is None else read_facts(facts, where)
    if evidence is not None and not references:
        # A fact may name a sentence that is not there, as in the fullwiki setting.
        found = (
            line
            for title, lines in paragraphs
            for index, line in enumerate(lines)
            if line and (title, index) in evidence
        )
        references = ["\n".join(found)]
    answer = row.get("answer")
    return Example(
        id=default_id if row.get("_id") is None else read_id(row["_id"], where),
        documents=tuple("\n".join(lines) for _, lines in paragraphs) or ("",),
        references=tuple(references),
        query=read_text(row[question], question, where),
        titles=tuple(title for title, _ in paragraphs) or ("",),
        answer=None if answer is None else read_answer(answer, where),
        evidence=evidence,
    )


def question_fields(example: Example) -> dict[str, Any]:
    """What a row needs besides `query` to read back as this question."""
    paragraphs = zip(example.titles, example.documents, strict=True)
    fields: dict[str, Any] = {"context": [[title, text.split("\n")] for title, text in paragraphs]}
    return fields | answer_fields(example.answer, example.evidence)


def answer_fields(answer: str | None, evidence: Iterable[Fact] | None) -> dict[str, Any]:
    fields: dict[str, Any] = {} if answer is None else {"answer": answer}
    return fields | ({} if evidence is None else {"supporting_facts": list(map(list, evidence))})


def read_answer(value: Any, where: str) -> str:
    return read_text(str(value) if type(value) is int else value, "answer", where)  # A year.


def read_facts(value: Any, where: str) -> tuple[Fact, ...]:
    facts = []
    for title, index in _pairs(value, "supporting_facts", "sent_id", where):
        if type(index) is not int or index < 0:
            raise InputError(
                f"{where}: `supporting_facts` numbers a sentence {reprlib.repr(index)}. "
                "Give whole numbers, from 0."
            )
        facts.append((read_text(title, "supporting_facts", where), index))
    return tuple(facts)


def _pairs(value: Any, field: str, second: str, where: str) -> list[Any]:
    """Reads a list of pairs, or the two named lists that the copy on the Hub has in its place."""
    pairs = unpack(value, field, where, nested=True)
    if isinstance(pairs, dict):
        titles, others = pairs.get("title"), pairs.get(second)
        if isinstance(titles, list) and isinstance(others, list) and len(titles) == len(others):
            return list(zip(titles, others, strict=True))
    elif isinstance(pairs, list) and all(isinstance(p, list) and len(p) == 2 for p in pairs):
        return pairs
    raise InputError(
        f"{where}: `{field}` is {reprlib.repr(value)}.\n"
        f"Make it a list of [title, {second}] pairs, as in HotpotQA."
    )


def _lines(sentences: Any, where: str) -> list[str]:
    """One line for each sentence, even a blank one, since facts name sentences by number."""
    if not isinstance(sentences, list):
        raise InputError(
            f"{where}: a paragraph of `context` is {reprlib.repr(sentences)}. "
            "Make it a list of sentences."
        )
    return [" ".join(read_text(text, "context", where).strip().splitlines()) for text in sentences]
