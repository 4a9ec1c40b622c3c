"""The answer is a piece of text, which the task's `wrapper` evaluates."""

from evalharness.benchmark.records import Task
from evalharness.formats.answer_format import AnswerFormat
from evalharness.languages.language import Program


class Expression(AnswerFormat):
    is_source = False

    def extract(self, reply: str, task: Task, is_cut_off: bool) -> str:
        return task.find_answer(reply) if task.find_answer else reply.strip()

    def program(self, answer: str, task: Task) -> Program:
        return super().program(f"ANSWER = {answer!r}\n{task.wrapper}", task)

    def empty_answer(self, task: Task) -> str:
        return ""
