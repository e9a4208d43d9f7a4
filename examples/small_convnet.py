"""A small int8 convolutional network: built, run under each profile, and written out.

python examples/small_convnet.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np

import circle_tools as ct

rng = np.random.default_rng(0)

g = ct.GraphBuilder()
x = g.input("image", (1, 8, 8, 1), "int8", scale=1 / 128, zero_point=0)
# Float weights and biases are quantized for the input. Each layer's output needs its scale.
x = g.conv_2d(
    x,
    rng.normal(0, 0.4, (4, 3, 3, 1)),
    rng.normal(0, 0.1, 4),
    fused_activation_function="RELU",
    scale=1 / 128,
    zero_point=-128,
)
x = g.max_pool_2d(x, filter_height=2, filter_width=2, stride_h=2, stride_w=2)
x = g.fully_connected(g.reshape(x, [1, -1]), rng.normal(0, 0.1, (8, 64)), np.zeros(8), scale=1 / 32)
g.output(g.softmax(x, name="scores"))
model = g.build()

image = rng.integers(-128, 128, (1, 8, 8, 1), dtype=np.int8)
for profile in "tflm", "litert", "onert-micro":
    [scores] = ct.Executor(model, profile).run([image])
    print(f"{profile:12} {scores[0]}")

folder = Path(sys.argv[1] if sys.argv[1:] else ".")
folder.mkdir(parents=True, exist_ok=True)
ct.save(model, folder / "convnet.tflite")
np.save(folder / "image.npy", image)
(folder / "convnet.h").write_text(ct.header(model, [image], style="c", name="convnet"), "ascii")
print(f"wrote convnet.tflite, image.npy and convnet.h to {folder}")
