"""Decides whether words that were said over the agent were an answer after all."""

from dataclasses import dataclass

from trunkline.agent.cascade.turns.open_turn import Said
from trunkline.agent.text import endpointing

_LAST_WORDS_S, _QUESTION_S, _INSISTING_S = 0.5, 2.0, 3.0


@dataclass(frozen=True)
class Overlap:
    """Words that did not stop the agent, but may be the answer to what it is saying."""

    said: Said
    kind: endpointing.OverlapKind
    resumed_s: float
    after_question: bool  # one had been asked in full, and the agent had gone on
    in_question: bool

    def is_a_turn(self, finished_s: float, last_sentence: str, language: str) -> bool:
        """Asked when the agent has finished, at `finished_s`. It spoke in `language`."""
        since_s = finished_s - self.resumed_s
        asked = (
            self.after_question
            or self.in_question
            or endpointing.invites_an_answer(last_sentence, language)
        )
        return (
            since_s <= _LAST_WORDS_S
            or (self.in_question and since_s <= _QUESTION_S)
            or (
                self.after_question
                and endpointing.agrees(self.said.text, self.said.language.code or language)
            )
            or (self.kind == "unclear" and asked)
        )

    def is_repeated_by(self, said: Said, kind: endpointing.OverlapKind) -> bool:
        return self.kind == kind and said.start_s - self.resumed_s < _INSISTING_S
