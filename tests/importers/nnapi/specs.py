"""Specs of our own."""

ABS = """\
x = Input("x", "TENSOR_FLOAT32", "{2}")
y = Output("y", "TENSOR_FLOAT32", "{2}")
model = Model().Operation("ABS", x).To(y)
Example({x: [-1.5, 2], y: [1.5, 2]})"""


def written(folder, text):
    path = folder / "spec.mod.py"
    path.write_text(text, encoding="utf-8")
    return path
