"""How often the knowledge search finds the right passage, and how long it takes.

    git clone https://github.com/deepset-ai/COVID-QA
    git clone https://github.com/google-deepmind/xquad
    python benchmarks/knowledge.py COVID-QA xquad

COVID-QA, by deepset and its contributors, has health bodies' FAQs and rewordings of the questions.
XQuAD (Artetxe, Ruder and Yogatama, 2019) has paragraphs and questions of SQuAD (Rajpurkar et al.).
"""

import csv
import itertools
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np

from trunkline.agent.brains.embedder import Embedder
from trunkline.agent.brains.knowledge.passages import Passage
from trunkline.agent.brains.knowledge.search import KnowledgeBase

Questions = list[tuple[str, Callable[[Passage], bool]]]


def plain(text: str) -> str:
    return " ".join(text.split())


def write(folder: Path, files: dict[str, str]) -> Path:
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def covid(source: Path) -> tuple[dict[str, str], Questions]:
    """A file for each English entry. Entries with the same question are all right."""

    def rows(name: str) -> list[dict[str, str]]:
        with (source / "data" / name).open(encoding="utf-8") as file:
            return list(csv.DictReader(file))

    files, names = {}, dict[str, set[str]]()
    for number, row in enumerate(rows("faqs/faq_covidbert.csv")):
        if row["lang"] == "en":
            files[f"{number}.md"] = f"# {plain(row['question'])}\n\n{row['answer']}"
            names.setdefault(plain(row["question"]), set()).add(f"{number}.md")

    def answers(question: str) -> Callable[[Passage], bool]:
        return lambda passage: passage.name.partition("#")[0] in names[question]

    return files, [
        (row["question_2"], answers(plain(row["question_1"])))
        for row in rows("eval_question_similarity_en.csv")
        if row["similar"] == "1" and plain(row["question_1"]) in names
    ]


def xquad(source: Path, language: str) -> tuple[dict[str, str], Questions]:
    """A file for each paragraph. The right passage is from it, and has the answer's words."""

    def holds(name: str, answer: str) -> Callable[[Passage], bool]:
        return lambda passage: passage.name.startswith(name) and answer in plain(passage.text)

    files, questions = dict[str, str](), []
    for article in json.loads((source / f"xquad.{language}.json").read_bytes())["data"]:
        for paragraph in article["paragraphs"]:
            files[name := f"{len(files)}.txt"] = paragraph["context"]
            for asked in paragraph["qas"]:
                answer = plain(asked["answers"][0]["text"])
                questions.append((asked["question"], holds(name, answer)))
    return files, questions


def accuracy(title: str, base: KnowledgeBase, questions: Questions) -> None:
    hits = [list(map(right, base.search([text]))) for text, right in questions]
    first, three = (np.mean([any(each[:count]) for each in hits]) for count in (1, 3))
    print(f"{title}: {len(base.passages)} passages, {len(questions)} questions")
    print(f"  the right one is first for {first:.1%}, among three for {three:.1%}")


def reading_out(base: KnowledgeBase, own: Questions, others: Questions) -> None:
    found = [(base.answer([text]), right) for text, right in own]
    verdicts = [right(match.passage) for match, right in found if match]
    print(f"  read out: {sum(verdicts)} right, {verdicts.count(False)} other entries,", end=" ")
    print(f"{len(own) - len(verdicts)} fallbacks")
    answered = sum(base.answer([text]) is not None for text, _ in others)
    print(f"  of {len(others)} questions on other subjects, {answered} got an entry")


def speed(folder: Path, questions: list[str], language: str = "en") -> None:
    """The folder's texts have all been embedded before."""
    started_s = time.perf_counter()
    with mock.patch.object(Embedder, "__call__", side_effect=AssertionError("embedded again")):
        base = KnowledgeBase.of_folder(folder, language)
    print(f"{len(base.passages)} passages: a restart takes {time.perf_counter() - started_s:.1f} s")
    pairs = list(itertools.pairwise(dict.fromkeys(questions)))
    for title, turns in (("a turn", pairs[:300]), ("with its topic uncached", pairs[301::3])):
        times_ms = []
        for said in turns:
            began = time.perf_counter(), time.thread_time()
            base.search(said)
            times_ms.append(np.subtract((time.perf_counter(), time.thread_time()), began) * 1000)
        (median, cpu), (p95, _) = np.percentile(times_ms, [50, 95], axis=0)
        print(f"  {title}: median {median:.1f} ms ({cpu:.1f} of CPU), p95 {p95:.1f} ms")


def main(scratch: Path, covid_source: Path, xquad_source: Path) -> None:
    faq, reworded = covid(covid_source)
    articles, asked = xquad(xquad_source, "en")
    entries = KnowledgeBase.of_folder(write(scratch / "faq", faq))
    accuracy("COVID-QA", entries, reworded)
    reading_out(entries, reworded, asked[::5])
    prose = KnowledgeBase.of_folder(write(scratch / "en", articles))
    accuracy("XQuAD", prose, asked)
    spanish, preguntas = xquad(xquad_source, "es")
    in_spanish = KnowledgeBase.of_folder(write(scratch / "es", spanish), "es")
    accuracy("XQuAD in Spanish", in_spanish, preguntas)
    copies = range(10_000 // (len(entries.passages) + len(prose.passages)) + 1)
    both = [*faq.items(), *articles.items()]
    many = {f"{copy}-{name}": text for copy in copies for name, text in both}
    speed(write(scratch / "many", many), [text for text, _ in asked])
    copies = range(10_000 // len(in_spanish.passages) + 1)
    many = {f"{copy}-{name}": text for copy in copies for name, text in spanish.items()}
    speed(write(scratch / "muchos", many), [text for text, _ in preguntas], "es")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), *map(Path, sys.argv[1:]))
