"""Numbers that stand on the command line in place of a file."""

import re

from circle_tools.errors import InputError
from circle_tools.graph import Tensor
from circle_tools.numerics import Array
from circle_tools.support.text import counted
from circle_tools.tensor_files import numbers, shapes
from circle_tools.tensor_files.conversion import Conversion
from circle_tools.tensor_files.scalars import is_number

_WORD = re.compile(r"[^][(){}\s,]+")


def count(text: str) -> int:
    """How many numbers the text is; 0 if it holds anything else."""
    words = _WORD.findall(text)
    return len(words) if all(map(is_number, words)) else 0


def parse(text: str, tensor: Tensor, conversion: Conversion) -> Array:
    """One sample or, in brackets, a stack of them."""
    if not text.lstrip().startswith(("[", "(", "{")):
        # With more numbers, "0,5" would be two samples to us and a half to its writer.
        if count(text) != tensor.size:
            wanted = f"{shapes.described(tensor)} takes {counted(tensor.size, 'number')}"
            raise InputError(f"{wanted}, found {count(text):,}")
        text = f"[{', '.join(_WORD.findall(text))}]"
    values = numbers.parse(text, tensor, conversion.raw_type(tensor), text)
    return conversion.apply(values, tensor, is_typed=False)
