"""A plain function from prompts to answers, as a decoder."""

from collections.abc import Callable, Iterator, Sequence

from evalharness.decoding.decoder import Decoder
from evalharness.decoding.records import Answer
from evalharness.errors import InputError
from evalharness.prompting.records import Request


class FunctionDecoder(Decoder):
    takes = "messages"

    def __init__(self, function: Callable[[list[str]], list[str]]) -> None:
        super().__init__()
        self._function = function

    def generate(self, requests: Sequence[Request]) -> Iterator[Answer]:
        """One call, so that the function can make its own batches."""
        prompts = ["\n\n".join(m["content"] for m in request.messages) for request in requests]
        texts = self._function(prompts)
        if len(texts) != len(requests):
            raise InputError(
                f"The function must return one text for each prompt. It was given {len(requests)} "
                f"and returned {len(texts)}."
            )
        for request, text in zip(requests, texts, strict=True):
            yield Answer(request.task_id, request.index, text)
