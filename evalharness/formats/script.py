"""The answer is a whole program, or a class, and is taken as it stands."""

from evalharness.benchmark.records import Task
from evalharness.formats.answer_format import AnswerFormat
from evalharness.languages.language import find_language


class Script(AnswerFormat):
    def extract(self, reply: str, task: Task, is_cut_off: bool) -> str:
        return find_language(task.language).find_script(reply, task)
