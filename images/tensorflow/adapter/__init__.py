"""TensorFlow 1.15 and 2, both through tf.function."""

from typing import Optional

import tensorflow as tf

from pinbench_worker.protocol import Identity


def identify(package: Optional[str], on_gpu: bool) -> Identity:
    # In a session, which leaves eager execution for a user's own workload to set up.
    v1 = getattr(getattr(tf, "compat", tf), "v1", tf)
    with tf.Graph().as_default(), tf.device("/GPU:0" if on_gpu else "/CPU:0"):
        images = v1.placeholder(tf.float32, (1, 1, 1, 8))
        convolved = tf.nn.conv2d(images, tf.ones((1, 1, 8, 8)), [1] * 4, "SAME")
        with v1.Session(config=v1.ConfigProto(device_count={"GPU": int(on_gpu)})) as session:
            session.run(convolved, {images: [[[[1] * 8]]]})
    built = tf.sysconfig.get_build_info() if hasattr(tf.sysconfig, "get_build_info") else {}
    flags = {name: str(value) for name, value in built.items() if name.startswith(("is_", "cuda_", "cudnn_"))}
    return {"version": tf.__version__, "commit": None, "flags": flags}
