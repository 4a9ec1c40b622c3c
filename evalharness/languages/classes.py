"""What the languages share in which a task's function is a method of a class."""

import re
from collections.abc import Sequence

from tree_sitter import Node

from evalharness.core.task import Task
from evalharness.languages.parsed import Item, ParsedLanguage, items_in


class ClassLanguage(ParsedLanguage):
    depth = 2
    usual_class: str

    def owner(self, task: Task) -> str:
        """The name of the class that holds its function."""
        return str(
            [self.usual_class, *re.findall(r"(?m)^(?:public )?class (\w+)", task.prompt)][-1]
        )

    def join(self, items: Sequence[Item], task: Task) -> str:
        outside = [item.text.removeprefix("public ") for item in items if not item.is_member]
        inside = "".join(f"    {item.text}\n" for item in items if item.is_member)
        return "\n".join([*outside, f"class {self.owner(task)} {{\n{inside}}}\n" if inside else ""])

    def classes(self, source: str) -> list[Node]:
        return [*self.find_nodes(source, lambda node: node.type == "class_declaration")]

    def classes_with(self, source: str, member: str) -> list[Node]:
        return [node for node in self.classes(source) if member in _members(node)]

    def class_called(self, source: str, tests: str) -> Node | None:
        """The one that has most of the methods that the tests call."""
        called = {*re.findall(r"(?<![\w.])(\w+)\s*\(", tests)}
        return max(
            reversed(self.classes(source)), key=lambda n: len(_members(n) & called), default=None
        )


def _members(node: Node) -> set[str]:
    return {n for item in items_in(node.child_by_field_name("body") or node) for n in item.names}
