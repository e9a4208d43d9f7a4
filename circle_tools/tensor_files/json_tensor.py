"""A tensor as TOSA's tests store it: `{"type": "int32", "data": [[1, 2], [3, 4]]}`."""

from circle_tools.errors import FileError
from circle_tools.graph import TensorType
from circle_tools.numerics import Array
from circle_tools.support.text import parse_json


def parse(data: memoryview) -> Array:
    match parse_json(data):
        case {"type": str(name), "data": values}:
            return TensorType.of(name).cast(values)
    raise FileError('expected an object with a "type", such as "int32", and "data"')
