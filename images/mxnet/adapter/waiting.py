"""MXNet in a user's own workload: it works in the background, and may drop an error there."""

import contextlib
from typing import Any, Callable, Iterator, List, Optional


def waiter(mxnet: Any) -> Optional[Callable[[Any], Any]]:
    waitall = mxnet.nd.waitall
    return lambda _: waitall()


@contextlib.contextmanager
def raising_swallowed_errors(mxnet: Any) -> Iterator[None]:
    """Before 1.5, it keeps an operator's error in its output, and drops both unless that is read."""
    array_type = mxnet.nd.NDArray
    create = array_type.__init__
    errors: List[Exception] = []

    def create_and_wait(array: Any, *arguments: Any, **keywords: Any) -> None:
        create(array, *arguments, **keywords)
        try:
            array.wait_to_read()
        except Exception as error:
            errors.append(error)

    array_type.__init__ = create_and_wait
    try:
        yield
    finally:
        array_type.__init__ = create
    if errors:
        raise errors[0]


def short_message(text: str) -> str:
    """Without the C++ stack that it appends, which the log keeps."""
    return text.partition("Stack trace")[0]
