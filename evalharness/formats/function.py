"""The answer defines the task's entry point. Its demos and self-tests are dropped."""

from evalharness.benchmark.records import Task
from evalharness.formats.answer_format import AnswerFormat
from evalharness.languages.language import find_language


class Function(AnswerFormat):
    def extract(self, reply: str, task: Task, is_cut_off: bool) -> str:
        return find_language(task.language).find_function(reply, task, is_cut_off)
