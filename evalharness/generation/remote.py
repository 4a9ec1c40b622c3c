"""What all decoders that call a server share: a full pool of requests, retries, and secrecy."""

import json
import logging
import os
import random
import threading
import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import asdict, replace
from functools import partial
from itertools import count
from multiprocessing.pool import ThreadPool
from typing import Any, ClassVar
from urllib.parse import urlsplit

from evalharness.generation.answer import LENGTH, Answer, ModelSettings
from evalharness.generation.budget import Budget, CapReached, longest_answer
from evalharness.generation.decoder import Decoder
from evalharness.generation.request import Request, Sampling, with_system_in_question
from evalharness.generation.server_replies import (
    BROKEN_REPLY,
    ENGINE_GAVE_UP,
    NO_TEMPLATE,
    WRONG_FOR_ALL,
    WRONG_KEY,
    WRONG_REQUEST,
    ServerError,
    as_server_error,
    finish_reason_in,
    refuses_length,
    refuses_system_message,
    stated_length,
    storable,
)
from evalharness.support.errors import HarnessError, InputError

logger = logging.getLogger(__name__)

# The default number of retries then waits over a minute in all, which outlasts most quotas.
FIRST_PAUSE, LONGEST_PAUSE, LONGEST_RETRY_AFTER = 0.5, 60, 300
RETRIES_UNTIL_HEARD = 2  # a server that has never replied is more likely misnamed than busy
FAILURES_IN_A_ROW = 8
FEWEST_TOKENS, TEMPLATE_TOKENS = 256, 128
PROBE_TOKENS = 16  # the least that the Responses API takes


class RemoteDecoder(Decoder):
    """Write `answer`, for one request. Turn the vendor's own retries off."""

    model_settings = frozenset(
        {"base_url", "batch_size", "timeout", "max_retries", "engine_args", "extra_inputs"}
    )
    key_variables: ClassVar[tuple[str, ...]] = ()
    """The environment variables that hold secrets. The first that is set gives `self.key`."""
    url_variable: ClassVar[str] = ""
    concurrency: ClassVar[int] = 16

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.base_url = self.find_base_url(settings)
        if self.base_url and not self.base_url.lower().startswith(("http://", "https://")):
            raise InputError("--base-url must start with http:// or https://.")
        keys = {name: os.environ.get(name, "").strip() for name in self.key_variables}
        for name, key in keys.items():
            if not (key.isascii() and key.isprintable()):
                raise InputError(f"{name} holds characters that no key has.")
        self.key = next(filter(None, keys.values()), "")
        self._secrets = [*filter(None, [*keys.values(), urlsplit(self.base_url or "").password])]
        self.lacking: frozenset[str] = frozenset()
        """The sampling values that this server turns out not to take."""
        self.budget: Budget | None = None
        self._takes_stops = self._takes_system = True
        self._context: int | None = None
        """The most tokens that the server has room for, once it has refused more."""
        self._heard = self._has_answered = False
        self._lock = threading.Lock()
        self._warned: set[str] = set()
        try:
            self.client = self.connect()
        except HarnessError:
            raise
        except Exception as error:  # the vendor's own errors, and those of its HTTP library
            raise InputError(self._hide(f"The client refuses its settings: {error}")) from None

    def connect(self) -> Any:
        """Make the vendor's client, which becomes `self.client`."""

    def close(self) -> None:
        if hasattr(self.client, "close"):
            self.client.close()

    def required_key(self) -> str:
        if not self.key and not self.base_url:
            raise InputError(
                f"Set {self.key_variables[0]}, or name your own server with --base-url."
            )
        return self.key or "none"  # clients insist on one, even for a server that wants none

    def with_extra_inputs(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """The user's replace ours, and None leaves a field out."""
        return {k: v for k, v in {**fields, **self.settings.extra_inputs}.items() if v is not None}

    @abstractmethod
    def answer(self, request: Request) -> Answer:
        """Make one call, from any thread. Raise `ServerError` if it fails."""

    def sampling(self, request: Request) -> dict[str, Any]:
        """The sampling values to send, under our names."""
        if refused := sorted(self.lacking & self._chosen(request)):
            raise InputError(self._describe("does not take", ", ".join(refused)))
        values = {**asdict(request.sampling), "seed": request.seed}
        sent = self.sampling_values - self.lacking - {*request.server_defaults}
        return {name: value for name, value in values.items() if name in sent}

    def refused_settings(self, request: Request) -> frozenset[str]:
        self._probe(request)
        taken = {"stop": self._takes_stops, "system": self._takes_system}
        return (self.lacking & self.may_drop) | {name for name in taken if not taken[name]}

    def generate(self, requests: Sequence[Request]) -> Iterator[Answer]:
        """A request that fails leaves a hole; the others go on, unless all seem bound to fail."""
        ended, opened = threading.Event(), threading.Event()
        first_round, self.first_round = self.first_round or 0, None

        def ask(numbered: tuple[int, Request]) -> Answer | ServerError | CapReached:
            if first_round and numbered[0] >= first_round:
                opened.wait()
            if ended.is_set():
                return ServerError(None, "the run has ended")
            try:
                return self._persist(numbered[1], ended)
            except CapReached as stop:  # which must not lose the answers that are paid for
                return stop

        failures: list[ServerError] = []
        in_a_row = answered = 0
        capped = None
        # Unlike concurrent.futures, this pool does not wait for calls in flight after an error.
        with ThreadPool(min(self.settings.batch_size or self.concurrency, len(requests))) as pool:
            try:
                for outcome in pool.imap_unordered(ask, enumerate(requests)):
                    if isinstance(outcome, Answer):
                        in_a_row, answered, self._has_answered = 0, answered + 1, True
                        yield outcome
                        if outcome.text.strip() and outcome.finish_reason != LENGTH:
                            opened.set()
                    elif isinstance(outcome, CapReached):
                        capped = outcome
                        opened.set()
                    else:
                        failures.append(outcome)
                        in_a_row += 1
                        if outcome.status in WRONG_FOR_ALL or in_a_row == FAILURES_IN_A_ROW:
                            break
                    if answered + len(failures) >= first_round:
                        opened.set()
            finally:
                ended.set()
                opened.set()
        if capped:
            raise capped
        if failures:
            raise self._final_error(
                failures[-1], len(requests) - answered if self._has_answered else 0
            )

    @classmethod
    def identify(cls, settings: ModelSettings) -> dict[str, Any]:
        return {"server": _without_secrets(cls.find_base_url(settings))}

    def warn_once(self, message: str) -> None:
        with self._lock:
            if message not in self._warned:
                self._warned.add(message)
                logger.warning(message)

    def _probe(self, request: Request) -> None:
        tiny = replace(request, max_new_tokens=min(request.max_new_tokens, PROBE_TOKENS))
        outcome = self._persist(tiny, threading.Event())
        is_refused = isinstance(outcome, ServerError) and outcome.status in WRONG_REQUEST
        if is_refused and "token" in str(outcome):  # a budget for thinking must fit in the limit
            outcome = self._persist(request, threading.Event())
        if isinstance(outcome, Answer):
            return
        # A server that still names the temperature may only be quoting the request.
        is_in_doubt = outcome.status in WRONG_REQUEST and "temperature" in str(outcome)
        if is_in_doubt or outcome.status in WRONG_FOR_ALL or not self._heard:
            raise self._final_error(outcome, 0)  # other faults may concern this task alone

    def _persist(self, request: Request, ended: threading.Event) -> Answer | ServerError:
        for attempt in count():
            try:
                answer = self._answer_with_what_it_takes(request)
            except ServerError as error:
                self._heard |= error.status is not None
                retries = self.settings.max_retries
                if not self._heard:
                    retries = min(retries, RETRIES_UNTIL_HEARD)
                if not error.may_pass or attempt >= retries or ended.wait(_pause(attempt, error)):
                    return error
            else:
                self._heard = True
                self._check_prompt_length(request, answer)
                return answer
        raise AssertionError("unreachable")

    def _answer_with_what_it_takes(self, request: Request) -> Answer:
        """Leave out a setting that the server refuses by name, unless the user chose it."""
        while True:  # each further round leaves out one more
            sent = self._as_taken(request)
            optional = self.sampling(sent).keys() - self._chosen(sent)
            if sent.stops:
                optional.add("stop")
            try:
                return self._answer_within_budget(sent)
            except ServerError as error:
                if self._learns_from(error, sent):
                    continue
                if reason := finish_reason_in(error, request):
                    return Answer(request.task_id, request.index, "", finish_reason=reason)
                said = str(error).lower().replace("_", "")
                named = {name for name in optional if name.replace("_", "") in said}
                if error.status not in WRONG_REQUEST or not named:
                    raise
                # Temperature goes last: some models only refuse to have it beside top_p.
                for name in sorted(named - {"temperature"} or named):
                    self._leave_out(name)

    def _as_taken(self, request: Request) -> Request:
        """With the changes that the server's refusals have called for."""
        if not self._takes_stops:
            request = replace(request, stops=())
        if not self._takes_system:
            request = replace(request, messages=with_system_in_question(request.messages))
        if self._context:
            room = max(self._context - _prompt_size(request), FEWEST_TOKENS)
            request = replace(request, max_new_tokens=min(request.max_new_tokens, room))
        return request

    def _learns_from(self, error: ServerError, sent: Request) -> bool:
        """Whether it refuses a system message or a token limit, which the next try then avoids."""
        if refuses_system_message(error) and any(m["role"] == "system" for m in sent.messages):
            self._takes_system = False
            self.warn_once("The server refuses a system message, so it goes before the question.")
            return True
        if not refuses_length(error) or sent.max_new_tokens <= FEWEST_TOKENS:
            return False
        prompt, stated = _prompt_size(sent), stated_length(error)
        if not (stated and stated < prompt + sent.max_new_tokens):
            if prompt > sent.max_new_tokens:  # so it says little about other requests
                return False
            stated = prompt + sent.max_new_tokens // 2
        with self._lock:
            self._context = min(stated, self._context or stated)
        self.warn_once("The server's context is short of the token limit, which is cut to fit.")
        return True

    def _leave_out(self, name: str) -> None:
        if name == "stop":
            self._takes_stops = False
            self.warn_once("The server refuses stop, so answers are cut when they arrive.")
            return
        with self._lock:
            self.lacking |= {name}
        effect = "answers are not greedy" if name == "temperature" else "its own default may apply"
        self.warn_once(f"The server refuses {name}, so {effect}.")

    def _answer_within_budget(self, request: Request) -> Answer:
        if not self.budget:
            return self._answer_in_time(request)
        extra = self.settings.extra_inputs
        prompt = request.text, request.suffix, request.messages, request.tools, extra
        limit = longest_answer(request.max_new_tokens, extra)
        return self.budget.spend(prompt, limit, partial(self._answer_in_time, request), _counts)

    def _answer_in_time(self, request: Request) -> Answer:
        """A client's own timeout is for each read, so a reply that drips would never reach it."""
        outcome: Future[Answer] = Future()

        def call() -> None:
            try:
                started = time.monotonic()
                answer = storable(self.answer(request))
                outcome.set_result(replace(answer, seconds=round(time.monotonic() - started, 3)))
            except Exception as error:
                is_ours = isinstance(error, HarnessError)
                outcome.set_exception(error if is_ours else as_server_error(error))

        threading.Thread(target=call, daemon=True).start()
        if not wait([outcome], min(self.settings.timeout, threading.TIMEOUT_MAX)).done:
            raise ServerError(None, f"timed out after {self.settings.timeout:g} s")
        answer = outcome.result()
        if answer.finish_reason in ENGINE_GAVE_UP:
            raise ServerError(BROKEN_REPLY, f"it gave up on the answer ({answer.finish_reason})")
        return answer

    def _chosen(self, request: Request) -> set[str]:
        """The values that must never be left out."""
        extra, usual = self.settings.extra_inputs, asdict(Sampling())
        changed = {name for name, value in asdict(request.sampling).items() if value != usual[name]}
        given = {name for name, value in extra.items() if value is not None}
        kept = (changed | (usual.keys() if self.may_drop else {"temperature"})) - self.may_drop
        return (kept | given) - (extra.keys() - given) - {*request.server_defaults}

    def _check_prompt_length(self, request: Request, answer: Answer) -> None:
        if request.token_ids and answer.prompt_tokens not in (None, len(request.token_ids)):
            self.warn_once(
                "The server counts other prompt tokens than the tokenizer does, so the model may "
                "not get its offline prompt. Is --tokenizer the served model's?"
            )

    def _final_error(self, error: ServerError, missing: int) -> HarnessError:
        event = f"answered {error.status}" if error.status else "did not answer"
        if error.status in WRONG_KEY:  # such a reply may quote a part of the key
            key = self.key_variables[0] if self.key_variables else "your credentials"
            return InputError(self._describe(event, f"check {key}."))
        message = self._describe(event, error)
        if error.status in WRONG_REQUEST and "temperature" in str(error):
            message += "\nIf the model takes no temperature, leave out --temperature and --greedy."
        if error.status in WRONG_REQUEST and NO_TEMPLATE.search(str(error)):
            message += "\nA base model is asked by direct completion, which needs --tokenizer."
        if missing:
            message += f"\n{missing} answers are missing. The same command asks for just those."
        is_users = error.status in WRONG_FOR_ALL + WRONG_REQUEST
        return InputError(message) if is_users else HarnessError(message)

    def _describe(self, event: str, detail: object) -> str:
        place = f" at {_without_secrets(self.base_url)}" if self.base_url else ""
        text = self._hide(str(detail))
        if len(text) > 600:  # a traceback has its cause at the end
            text = f"{text[:300]} ... {text[-300:]}"
        return f"The server{place} {event}: {text}"

    def _hide(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return text

    @classmethod
    def find_base_url(cls, settings: ModelSettings) -> str | None:
        return settings.base_url or os.environ.get(cls.url_variable) or None


def _prompt_size(request: Request) -> int:
    """In tokens. Without ids this is a high guess, and a server that disagrees says so."""
    text = json.dumps([request.messages, request.tools, request.text, request.suffix])
    return len(request.token_ids) or len(text) // 2 + TEMPLATE_TOKENS


def _pause(attempt: int, error: ServerError) -> float:
    growing: float = min(FIRST_PAUSE * 2**attempt, LONGEST_PAUSE) * random.uniform(0.5, 1)
    return max(growing, min(error.retry_after, LONGEST_RETRY_AFTER))


def _without_secrets(url: str | None) -> str | None:
    if url is None:
        return None
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


def _counts(answer: Answer) -> dict[str, Any]:
    return vars(answer)
