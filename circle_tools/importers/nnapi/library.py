"""Every function, module and attribute that a spec may use, and what each costs of its budget.

A function is paid for before it runs: by the size of its arguments and, where its result can be
much larger than those, by the size of that too.
"""

import itertools
import math
import operator
import random
import re
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from types import SimpleNamespace
from typing import Any

import numpy as np

from circle_tools import limits
from circle_tools.errors import FileError

_WIDEST_INTEGER = 1024
_NUMBERS = {int, float, bool}
_BUILTINS = abs, all, any, bool, dict, divmod, enumerate, filter, float, int, list, map, max, min
_BUILTINS += range, reversed, sorted, str, tuple, zip  # type: ignore[assignment]
_MATH = (
    "atan atan2 ceil cos erf exp fabs floor fmod isinf isnan log log2 log10 pow sin sqrt tan tanh"
)
_NUMPY = """all amax amin any argmax argmin array asarray concatenate cumsum expand_dims flip max mean
    min moveaxis prod ravel reshape sort squeeze stack std sum swapaxes transpose var"""
_ELEMENTWISE = """abs add ceil clip cos divide exp floor log maximum minimum multiply power rint round
    sign sin sqrt square subtract tanh where"""
_DTYPES = "bool_ float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32"
_METHODS = {
    list: "append copy count extend index insert pop reverse sort",
    dict: "copy get items keys pop update values",
    str: "endswith lower split startswith strip upper",
    np.ndarray: """T argmax argmin astype copy flatten item max mean min ndim ravel reshape shape size
        squeeze sum tolist transpose""",
}


class Exposed:
    """A class of the specs' language. They may use its names in upper case, and its `fields`."""

    fields = ""


class Module(SimpleNamespace):
    pass


class Library:
    def __init__(self) -> None:
        self._spent, self._budget = 0, limits.SPEC_VALUES.value
        paid, generator = self.paid, random.Random(0)
        self.names: dict[str, Any] = {it.__name__: paid(it) for it in _BUILTINS}
        self.names |= {
            "len": len,
            "print": lambda *_, **__: None,
            "pow": lambda base, exponent: self.operate(operator.pow, base, exponent),
            "round": paid(round, lambda number, ndigits=None: abs(ndigits or 0) ** 2),
            "sum": lambda items, start=0: self._reduce(operator.add, items, start),
        }
        self._dtypes = {self.names[it.__name__]: np.dtype(it) for it in (bool, int, float)}
        numpy = {name: paid(getattr(np, name)) for name in _NUMPY.split()}
        numpy |= {name: paid(getattr(np, name), _broadcast_size) for name in _ELEMENTWISE.split()}
        numpy |= {name: paid(getattr(np, name), size) for name, size in _NUMPY_SIZES.items()}
        for name in _DTYPES.split():
            numpy[name] = paid(lambda values, name=name: np.asarray(values, name)[()])
            self._dtypes[numpy[name]] = np.dtype(name)
        constants = {"e": math.e, "inf": math.inf, "nan": math.nan, "pi": math.pi}
        draws = "choice", "randint", "random", "seed", "shuffle", "uniform"
        self.modules = {
            "math": Module(**{it: getattr(math, it) for it in _MATH.split()}, **constants),
            "numpy": Module(**numpy, **constants, newaxis=None),
            "random": Module(**{it: paid(getattr(generator, it)) for it in draws}),
            "itertools": Module(
                chain=paid(itertools.chain),
                product=paid(
                    lambda *groups: itertools.product(*groups),
                    lambda *groups: math.prod(map(len, groups)) * len(groups),
                ),
            ),
            "functools": Module(reduce=reduce),
            "collections": Module(namedtuple=paid(_named_tuple)),
            "copy": Module(deepcopy=paid(_deep_copy), copy=lambda it: self.attribute(it, "copy")()),
            "sys": Module(),
        }
        self.names |= {"np": self.modules["numpy"]}
        self.names |= {it: self.modules[it] for it in ("copy", "itertools", "math")}

    def spend(self, count: float) -> None:
        self._spent += math.ceil(count)
        if self._spent > self._budget:
            limits.SPEC_VALUES.check(self._spent, "the spec")

    def weigh(self, *values: Any) -> None:
        """Pay for all that is in the values, again for each time that it is in them."""
        for value in values:
            if isinstance(value, np.ndarray):
                self.spend(math.prod(max(size, 1) for size in value.shape))
            elif isinstance(value, str | bytes | range):
                self.spend(len(value))
            elif isinstance(value, list | tuple | dict):
                self.spend(len(value) + 1)
                items = [*value, *value.values()] if isinstance(value, dict) else value
                if not _NUMBERS.issuperset(map(type, items)):
                    self.weigh(*items)

    def paid(self, function: Any, size: Callable[..., Any] | None = None) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            self.weigh(*arguments, *keywords.values())
            if "dtype" in keywords:
                keywords["dtype"] = self._dtype(keywords["dtype"])
            if size:
                self.spend(abs(size(*arguments, **keywords)))
            result = function(*arguments, **keywords)
            return _plain(list(result) if isinstance(result, Iterator | _VIEWS) else result)

        return call

    def module(self, name: str) -> Module:
        if name not in self.modules:
            raise FileError(f"importing {name!r} is not allowed in a spec")
        return self.modules[name]

    def attribute(self, owner: Any, name: str) -> Any:
        kind = np.ndarray if isinstance(owner, np.generic) else type(owner)
        if isinstance(owner, Module) and name in vars(owner):
            return vars(owner)[name]
        if isinstance(owner, _Record) and name in owner.names:
            return owner[owner.names.index(name)]
        if isinstance(owner, Exposed) and (name[0].isupper() or name in owner.fields.split()):
            member = getattr(owner, name)
            return self.paid(member) if name[0].isupper() else member
        if kind is str and name == "format":
            return self.paid(owner.format, lambda *it, **named: self._text_size(owner, (it, named)))
        if kind is str and name in ("join", "replace"):
            return self.paid(getattr(owner, name), lambda *it: len(owner) * max(map(len, it)))
        if name not in _METHODS.get(kind, "").split():
            raise FileError(f"the attribute {name!r} is not allowed in a spec")
        if name not in ("append", "extend", "get", "update"):
            self.weigh(owner)
        member = getattr(owner, name)
        if name == "astype":
            return lambda dtype: member(self._dtype(dtype))
        return self.paid(member) if callable(member) else member

    def item(self, owner: Any, index: Any) -> Any:
        if type(index) is not int:
            self.weigh(index)
            if isinstance(owner, np.ndarray):
                parts = index if isinstance(index, tuple) else [index]
                self.spend(owner.size * math.prod(np.size(it) for it in parts))
            elif isinstance(index, slice):
                self.spend(len(range(len(owner))[index]))
        return owner[index]

    def store(self, owner: Any, index: Any, value: Any) -> None:
        self.weigh(index)
        if isinstance(owner, np.ndarray) or isinstance(index, slice):
            self.weigh(self.item(owner, index), value)
        owner[index] = value

    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        a, b = operands[0], operands[-1]
        if type(a) not in _NUMBERS or type(b) not in _NUMBERS:
            self.weigh(*operands)
            if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
                self.spend(_broadcast_size(a, b))
            elif function is operator.mod and isinstance(a, str | bytes):
                self.spend(self._text_size(str(a), b))
            elif function is operator.mul:
                for items, times in (a, b), (b, a):
                    if isinstance(items, list | tuple | str | bytes):
                        self.spend(len(items) * max(operator.index(times), 0))
        elif (
            function in (operator.pow, operator.lshift) and type(b) is int and type(a) is not float
        ):
            _plain(1 << min(max(b, 0), _WIDEST_INTEGER))
        return _plain(function(*operands))

    def _reduce(self, function: Callable[..., Any], items: Any, start: Any) -> Any:
        self.weigh(items)
        return reduce(lambda total, item: self.operate(function, total, item), items, start)

    def _dtype(self, kind: Any) -> np.dtype[Any]:
        return np.dtype(kind) if kind in _DTYPES.split() else self._dtypes[kind]

    def _text_size(self, pattern: str, values: Any) -> int:
        """Python's formats can reach attributes, and can be of any width."""
        if re.search(r"%[^a-z%]*(\*|\d{4})|\{\w*([.[]|(!.)?:[^}]*(\{|\d{4}))", pattern):
            raise FileError(f"the format {pattern!r:.60} is not allowed in a spec")
        return len(str(values)) * len(re.findall("[%{]", pattern)) + 10 * len(pattern)


_VIEWS: Any = type({}.keys()) | type({}.values()) | type({}.items())


def _plain(result: Any) -> Any:
    if type(result) is int and result.bit_length() > _WIDEST_INTEGER:
        raise FileError(f"an integer of more than {_WIDEST_INTEGER} bits is not allowed in a spec")
    if isinstance(result, np.ndarray) and result.dtype.kind not in "biuf":
        raise FileError("an array in a spec must hold numbers")
    return result


def _count(shape: Any, *_: Any, **__: Any) -> int:
    return math.prod(max(abs(size), 1) for size in np.ravel(shape).tolist())


def _broadcast_size(*operands: Any, **keywords: Any) -> int:
    return _count(np.broadcast_shapes(*map(np.shape, (*operands, *keywords.values()))))


_NUMPY_SIZES: Mapping[str, Callable[..., Any]] = {
    "zeros": _count,
    "ones": _count,
    "full": _count,
    "arange": lambda start, stop=0, step=1, dtype=None: (stop - start) / step,
    "linspace": lambda start, stop, num=50, **_: num * _broadcast_size(start, stop),
    "tile": lambda values, reps: _count(np.shape(values)) * _count(reps),
    "repeat": lambda values, repeats, axis=None: np.size(values) * _count(np.max(repeats)),
    "split": lambda values, sections, axis=0: (
        np.size(values) * np.size(sections) + _count(np.max(sections))
    ),
    "matmul": lambda a, b: np.size(a) * np.size(b),
    "dot": lambda a, b: np.size(a) * np.size(b),
    "pad": lambda values, pad_width, *_, **__: _count(
        np.add(np.shape(values), 2.0 * np.max(pad_width))
    ),
}


def _named_tuple(name: str, fields: Any) -> Callable[..., Any]:
    """`namedtuple` compiles source from the names, so its work is done here without it."""
    names = tuple(fields.replace(",", " ").split() if isinstance(fields, str) else map(str, fields))

    def make(*values: Any, **named: Any) -> _Record:
        record = _Record((*values, *(named.pop(it) for it in names[len(values) :])))
        if named or len(record) != len(names):
            raise FileError(f"the arguments do not fit {name}({', '.join(names)})")
        record.names = names
        return record

    return make


class _Record(tuple[Any, ...]):
    names: tuple[str, ...]


def _deep_copy(value: Any) -> Any:
    """Operands stay themselves, as they are the keys of examples."""
    if isinstance(value, dict):
        return {key: _deep_copy(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_deep_copy, value))
    return value.copy() if isinstance(value, np.ndarray) else value
