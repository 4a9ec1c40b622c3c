"""One module for each answer format: how a task is asked, and how its answer becomes a program."""

from evalharness.benchmark.records import EDIT, EXPRESSION, FILES, FUNCTION, INFILL, SCRIPT, Task
from evalharness.formats.answer_format import AnswerFormat
from evalharness.formats.edit import Edit
from evalharness.formats.expression import Expression
from evalharness.formats.files import Files
from evalharness.formats.function import Function
from evalharness.formats.infill import Infill
from evalharness.formats.script import Script

FORMATS = {
    FUNCTION: Function(),
    SCRIPT: Script(),
    EXPRESSION: Expression(),
    FILES: Files(),
    INFILL: Infill(),
    EDIT: Edit(),
}


def format_of(task: Task) -> AnswerFormat:
    return FORMATS[task.answer_format]
