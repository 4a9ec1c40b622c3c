"""The answer is files, which are laid over the task's own."""

import json

from evalharness.benchmark.records import Task
from evalharness.formats.answer_format import AnswerFormat
from evalharness.languages.language import Program


class Files(AnswerFormat):
    is_source = False

    def extract(self, reply: str, task: Task, is_cut_off: bool) -> str:
        raise NotImplementedError

    def program(self, answer: str, task: Task) -> Program:
        return Program({**task.files, **json.loads(answer or "{}")})

    def empty_answer(self, task: Task) -> str:
        return "{}"
