"""Seeded graphs of many operators, with branches and reused tensors, that LiteRT and TFLM both run.

Every tensor is NHWC and covers about -4 to 4, so that any step can follow any other.
"""

import math

import numpy as np

import circle_tools as ct

TYPES = "int8", "int16", "float32"
_MOST_VALUES = 1500


class RandomGraph:
    """Grows a graph in `builder`, one step at a time. A subclass may add to `STEPS`."""

    def __init__(self, seed, dtype="int8"):
        self.rng = np.random.default_rng([seed, TYPES.index(dtype)])
        self.dtype, self.builder = dtype, ct.GraphBuilder()
        shape = self.integer(1, 2), self.integer(3, 8), self.integer(3, 8), self.integer(1, 6)
        self.tensors = [
            self.builder.input(f"x{index}", shape, dtype, **self.quantization())
            for index in range(self.integer(1, 2))
        ]
        self.unread = list(self.tensors)

    def grow(self, steps):
        """Most steps extend the newest tensor, so that there are chains as well as branches."""
        for _ in range(steps):
            x = self.tensors[-1] if self.chance(0.6) else self.choice(self.tensors)
            step = self.pool if x.size > _MOST_VALUES else getattr(self, self.choice(self.STEPS))
            made = step(self.read(x))
            made = made if isinstance(made, list) else [made]
            self.tensors += made
            self.unread += made
        return self

    def build(self):
        """The outputs are the tensors that nothing reads, and a few that something does."""
        inputs = [tensor for tensor in self.tensors if tensor.name.startswith("x")]
        for tensor in self.tensors[len(inputs) :]:
            if tensor in self.unread or self.chance(0.15):
                self.builder.output(tensor)
        return self.builder.build()

    def integer(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def chance(self, probability=0.5):
        return self.rng.random() < probability

    def choice(self, items):
        return items[self.integer(0, len(items) - 1)]

    def read(self, tensor):
        if tensor in self.unread:
            self.unread.remove(tensor)
        return tensor

    def quantization(self):
        """The builder's keywords: any scale, a power of two or a round decimal one."""
        if self.dtype == "float32":
            return {}
        scale = self.rng.uniform(2, 6) / (np.iinfo(self.dtype).max + 1)
        scale = self.choice([scale, scale, 2.0 ** round(math.log2(scale)), float(f"{scale:.0e}")])
        return {"scale": scale, "zero_point": self.integer(-40, 40) if self.dtype == "int8" else 0}

    def fused(self):
        activation = self.choice(["NONE", "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"])
        return self.quantization() | {"fused_activation_function": activation}

    def window(self, x):
        """Strides only shrink an image that is large enough to stay one."""
        stride_h, stride_w = (self.integer(1, 2 if size > 3 else 1) for size in x.shape[1:3])
        padding = "VALID" if min(x.shape[1:3]) > 3 and self.chance() else "SAME"
        return {"stride_h": stride_h, "stride_w": stride_w, "padding": padding} | self.fused()

    def weights(self, shape, channels):
        """Real weights and a bias, for outputs about as large as the inputs."""
        deviation = 1.3 / math.sqrt(math.prod(shape) / channels)
        return self.rng.normal(0, deviation, shape), self.rng.uniform(-1, 1, channels)

    def convolution(self, x):
        shape = self.integer(1, 8), self.integer(1, 3), self.integer(1, 3), x.shape[3]
        return self.builder.conv_2d(x, *self.weights(shape, shape[0]), **self.window(x))

    def depthwise(self, x):
        shape = 1, self.integer(1, 3), self.integer(1, 3), x.shape[3] * self.choice([1, 1, 2])
        return self.builder.depthwise_conv_2d(x, *self.weights(shape, shape[3]), **self.window(x))

    def dense(self, x):
        units, (batch, height, width, depth) = self.integer(2, 8), x.shape
        rows = self.builder.reshape(x, [batch * height, width * depth])
        weights = self.weights((units, width * depth), units)
        y = self.builder.fully_connected(rows, *weights, **self.fused())
        return self.builder.reshape(y, [batch, height, units, 1])

    def pool(self, x):
        options = self.window(x)
        options = {key: options[key] for key in options.keys() - {"scale", "zero_point"}}
        method = self.choice([self.builder.max_pool_2d, self.builder.average_pool_2d])
        return method(x, filter_height=self.integer(1, 3), filter_width=2, **options)

    def join(self, x):
        """With any earlier tensor that broadcasts to `x`, which may be `x` itself."""
        fitting = [
            tensor
            for tensor in self.tensors
            if all(size in (1, full) for size, full in zip(tensor.shape, x.shape, strict=True))
        ]
        other = self.read(self.choice(fitting[:-1] or fitting))
        g = self.builder
        method = self.choice([g.add, g.add, g.mul] + [g.sub] * (other is not x))
        return method(*self.choice([(x, other), (other, x)]), **self.fused())

    def with_constant(self, x):
        method = self.choice([self.builder.add, self.builder.sub, self.builder.mul])
        return method(x, self.rng.uniform(-2, 2, x.shape[3]), **self.fused())

    def curve(self, x):
        g = self.builder
        return self.choice([g.logistic, g.tanh, g.softmax])(x)

    def rectifier(self, x):
        if self.chance():
            return self.builder.leaky_relu(x, alpha=0.2, **self.quantization())
        return self.builder.relu(x, **self.quantization())

    def mean(self, x):
        return self.builder.mean(x, [1, 2], keep_dims=True, **self.quantization())

    def concatenate(self, x):
        """TFLM does not rescale here, so the partner is one with the same quantization."""
        key = x.shape[:3], x.quantization
        fitting = [other for other in self.tensors if (other.shape[:3], other.quantization) == key]
        return self.builder.concatenation([x, self.read(self.choice(fitting))], axis=3)

    def split(self, x):
        return self.builder.split(3, x, num_splits=1 if x.shape[3] % 2 else 2)

    def pad(self, x):
        margins = [[self.integer(0, 1), self.integer(0, 2)] for _ in range(2)]
        return self.builder.pad(x, [[0, 0], *margins, [0, 0]])

    def move(self, x):
        batch, height, width, depth = x.shape
        if self.chance():
            return self.builder.reshape(x, [batch, width, depth, height])
        return self.builder.transpose(x, [0, *self.rng.permutation([1, 2, 3]).tolist()])

    def requantize(self, x):
        """To another scale, or through floats and back."""
        if self.dtype == "float32":
            return self.builder.neg(x)
        source = self.builder.dequantize(x) if self.chance() else x
        return self.builder.quantize(source, dtype=self.dtype, **self.quantization())

    STEPS = (
        *["convolution", "depthwise", "join"] * 3,
        *["dense", "pool"] * 2,
        *["with_constant", "curve", "rectifier", "mean", "concatenate", "split", "pad", "move"],
        "requantize",
    )


def random_graph(seed, dtype="int8", steps=20):
    return RandomGraph(seed, dtype).grow(steps).build()
