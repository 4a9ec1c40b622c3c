"""The messages of Aider's chat, for a model that it has no settings for.

Its long prompts are read from its own package, whose code is never run.
"""

import ast
import logging
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from evalharness.answers.aider import DIFF, WHOLE, AiderFiles, fence_for
from evalharness.answers.files import EDITS, WHOLE_FILES
from evalharness.core.task import Task
from evalharness.generation.request import Message
from evalharness.languages.python.environments import pip_install
from evalharness.support.errors import InputError
from evalharness.support.files import built_once, cache_folder

logger = logging.getLogger(__name__)

PACKAGE, VERSION = "aider-chat", "0.86.2"
MODULES = {WHOLE: ["wholefile_prompts"], DIFF: ["shell", "editblock_prompts"]}
PLATFORM = "- Platform: Linux\n- Shell: SHELL=/bin/bash\n"  # without the date, so that runs repeat
AFTER_EXAMPLES = (
    "I switched to a new code base. Please don't consider the above files or try to edit them any "
    "longer."
)
OURS = {
    "main_system": "You are a software developer, and change the files that you are given.\n",
    "example_messages": [],
    "files_content_prefix": "These are the files as they are now.\n",
    "files_content_assistant_reply": "Ok.",
    "files_content_gpt_edits_no_repo": "Your changes were applied.",
}
OUR_REMINDERS = {
    WHOLE: WHOLE_FILES,
    DIFF: "Give every change as an edit, in this form:\n\n" + EDITS[EDITS.index("path/to") :],
}


@cache
def package_folder() -> Path | None:
    """None if it is not installed and cannot be fetched."""
    for installed in distributions(name=PACKAGE):
        if installed.version == VERSION:
            return Path(str(installed.locate_file("aider")))
    folder = cache_folder() / "benchmarks" / f"{PACKAGE}-{VERSION}"

    def fetch() -> str:
        where = "--python", sys.executable, "--python-version", "3.12", "--target", folder
        pip_install(*where, "--no-deps", "--only-binary", ":all:", f"{PACKAGE}=={VERSION}")
        return "aider"

    try:
        return folder / built_once(folder, fetch)
    except InputError as error:
        logger.warning("Our own prompts stand in for Aider's, since %s.", error)
        return None


@cache
def _prompts(folder: Path | None, edit_format: str) -> dict[str, Any]:
    if not folder:
        return {**OURS, "system_reminder": OUR_REMINDERS[edit_format]}
    found: dict[str, Any] = {}
    for name in ["base_prompts", *MODULES[edit_format]]:
        for node in ast.walk(ast.parse((folder / f"coders/{name}.py").read_bytes())):
            match node:
                case ast.Assign([ast.Name(key)], ast.Constant(text)):
                    found[key] = text
                case ast.Assign([ast.Name(key)], ast.List(calls)):
                    found[key] = [
                        {word.arg: ast.literal_eval(word.value) for word in call.keywords}
                        for call in calls
                        if isinstance(call, ast.Call)
                    ]
    return found


def aider_messages(task: Task, later: Sequence[Message], edit_format: str) -> list[Message]:
    """The files are shown as the replies in `later` have left them, after the last that edited."""
    answer_format, prompts = task.answer_format, _prompts(package_folder(), edit_format)
    assert isinstance(answer_format, AiderFiles)
    written: Mapping[str, str] = {}
    done: list[Message] = []
    current: list[Message] = [{"role": "user", "content": task.question}]
    for message in later:
        current.append({"role": message["role"], "content": message["content"]})
        if message["role"] == "assistant" and not message.get("is_cut_off"):
            reading = answer_format.read(message["content"], task, written, edit_format)
            written = reading.files
            if reading.has_edited:
                done += current + _exchange(prompts["files_content_gpt_edits_no_repo"])
                current = []
    fence = fence_for(files := answer_format.shown(written))

    def filled(text: str) -> str:
        shell = prompts.get("no_shell_cmd_prompt", "").format(platform=PLATFORM)
        longer = f"\nUse {fence} as the fence.\n" if len(fence) > 3 else ""
        given = {
            "fence": (fence, fence),
            "shell_cmd_prompt": shell,
            "quad_backtick_reminder": longer,
        }
        return text.format_map(
            defaultdict(str, given, go_ahead_tip=prompts.get("go_ahead_tip", ""))
        )

    reminder = filled(prompts["system_reminder"])
    examples = [
        {**each, "content": filled(each["content"])} for each in prompts["example_messages"]
    ]
    listing = "".join(f"\n{name}\n{fence}\n{text}{fence}\n" for name, text in files.items())
    *earlier, last = current
    return [
        {"role": "system", "content": f"{filled(prompts['main_system'])}\n{reminder}"},
        *examples,
        *(_exchange(AFTER_EXAMPLES) if examples else ()),
        *done,
        *_exchange(
            prompts["files_content_prefix"] + listing, prompts["files_content_assistant_reply"]
        ),
        *earlier,
        {**last, "content": f"{last['content']}\n\n{reminder}"},
    ]


def _exchange(said: str, reply: str = "Ok.") -> list[Message]:
    return [{"role": "user", "content": said}, {"role": "assistant", "content": reply}]
