"""TensorFlow in a user's own workload: on a GPU, an eager call returns before it has finished."""

from typing import Any, Callable, Optional


def waiter(tensorflow: Any) -> Optional[Callable[[Any], Any]]:
    is_recent = hasattr(tensorflow.test, "experimental")
    if is_recent and tensorflow.config.get_visible_devices("GPU") and tensorflow.executing_eagerly():
        return lambda _: tensorflow.test.experimental.sync_devices()
    return None
