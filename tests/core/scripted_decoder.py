"""A decoder as a third party would write it. The model's name is never used."""

import os
import signal

from evalharness.generation.answer import Answer, ToolCall
from evalharness.generation.decoder import Decoder

asked = []


class ScriptedDecoder(Decoder):
    takes = "messages"
    sampling_values = frozenset({"temperature", "seed"})
    model_settings = frozenset({"engine_args"})
    neutral_engine_args = frozenset({"kill_after", "fail_after", "interrupt_after", "copies"})

    def generate(self, requests):
        script = self.settings.engine_args
        asked.append([(request.task_id, request.index) for request in requests])
        for count, request in enumerate(reversed(requests)):
            if count == script.get("kill_after"):
                os.kill(os.getpid(), signal.SIGKILL)
            if count == script.get("fail_after"):
                raise RuntimeError("the engine broke")
            if count == script.get("interrupt_after"):
                raise KeyboardInterrupt
            text = f"Voilà:\n```python\nseed = {request.seed}\n```\n"
            answer = Answer(request.task_id, request.index, text, finish_reason=script.get("end"))
            yield from [answer] * script.get("copies", 1)


class TalkingDecoder(Decoder):
    """Says the next of its `turns`: text, or a list of a tool's name and its arguments."""

    takes = "messages"
    takes_tools = True
    sampling_values = frozenset({"temperature"})
    model_settings = frozenset({"engine_args"})
    neutral_engine_args = frozenset({"kill_at_turn"})

    def generate(self, requests):
        script = self.settings.engine_args
        asked.append(requests)
        for count, request in enumerate(requests):
            turn = sum(message["role"] == "assistant" for message in request.messages)
            if (turn, count) == (script.get("kill_at_turn"), 1):
                os.kill(os.getpid(), signal.SIGKILL)
            said = script["turns"][turn]
            if isinstance(said, str):
                yield Answer(request.task_id, request.index, said)
            else:
                yield Answer(request.task_id, request.index, "", tool_calls=(ToolCall("", *said),))
