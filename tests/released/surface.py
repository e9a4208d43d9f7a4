"""What the installed package offers to programs, as data that two releases can be compared by."""

import dataclasses
import enum
import inspect
import typing

import numpy as np
import typer

import circle_tools as ct
from circle_tools import limits
from circle_tools.cli import app

Parameter = inspect.Parameter


def python_names():
    """Each public name and member. A callable has its parameters; anything else has None."""
    names = {name: parameters(getattr(ct, name)) for name in ct.__all__}
    classes = {name: getattr(ct, name) for name in names if inspect.isclass(getattr(ct, name))}
    objects = _objects()
    for name, kind in (classes | {name: type(value) for name, value in objects.items()}).items():
        for member in _members(kind, objects.get(name)):
            names[f"{name}.{member}"] = parameters(getattr(kind, member, None))
    names.pop("Comparison.layers[0].own.add", None)  # It is how `compare` fills the object.
    for name, kind in classes.items():
        if issubclass(kind, BaseException):
            names |= {f"{name} is caught as {base.__name__}": None for base in kind.__mro__[1:-1]}
    for name, value in objects.items():
        if isinstance(value, tuple):
            names |= {f"{name}[{at}] is {field}": None for at, field in enumerate(value._fields)}
    for name, value in vars(ct.options).items():
        if name in ct.options.__all__:
            fields = [f"{field}={default!r}" for field, default in value().to_dict().items()]
            names[f"options.{name}"] = ["*", *fields] if fields else []
        elif not name.startswith("_"):
            names |= {f"options.{name} has {word}": None for word in typing.get_args(value)}
    return names


def _objects():
    """Live objects, for attributes set by constructors and for types that are only returned."""
    g = ct.GraphBuilder()
    g.output(g.add(g.input("x", (2,), "int8", scale=1.0), [1.0, 2.0], scale=1.0))
    model = g.build()
    comparison = ct.compare(model, "profile:litert", 1)
    case = ct.Case("wrong", model, [np.zeros(2, np.int8)], [np.zeros(2, np.int8)])
    return {
        "GraphBuilder": g,
        "Model": model,
        "Subgraph": model.main,
        "Operator": model.main.operators[0],
        "Tensor": model.main.inputs[0],
        "Quantization": model.main.inputs[0].quantization,
        "Executor": ct.Executor(model),
        "options.AddOptions()": model.main.operators[0].options,
        "Comparison.layers[0]": comparison.layers[0],
        "Comparison.layers[0].own": comparison.layers[0].own,
        "Case.judge()": case.judge(),
        "Case.judge().worst": case.judge().worst,
        "diff()[0]": ct.diff(model, ct.Model())[0],
    }


def _members(kind, instance):
    """Those that Python's own base classes give are left out, since they vary with its version."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("circle_tools")]
    names = {name for base in own for name in vars(base)} | set(getattr(instance, "__dict__", ()))
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    if issubclass(kind, enum.Enum):
        names |= set(kind.__members__)
    return sorted(name for name in names if not name.startswith("_"))


def parameters(function):
    """As they are written in a definition, such as ["a", "/", "b=1", "*", "c", "**others"]."""
    is_class = inspect.isclass(function)
    if not callable(function) or (is_class and issubclass(function, BaseException | enum.Enum)):
        return None
    words, previous = [], None
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name.startswith("_"):
            continue
        if previous is Parameter.POSITIONAL_ONLY and parameter.kind is not previous:
            words.append("/")
        is_starred = previous in (Parameter.KEYWORD_ONLY, Parameter.VAR_POSITIONAL)
        if parameter.kind is Parameter.KEYWORD_ONLY and not is_starred:
            words.append("*")
        words.append(str(parameter.replace(annotation=Parameter.empty)))
        previous = parameter.kind
    return words + ["/"] * (previous is Parameter.POSITIONAL_ONLY)


def broken_calls(old, new):
    """The ways of calling that the parameters `old` allow and `new` do not."""
    (offered, required), (still_offered, now_required) = _calls(old), _calls(new)
    return sorted(offered - still_offered) + [
        f"without {name}" for name in sorted(now_required - required)
    ]


def _calls(words):
    offered, required, is_positional = set(), set(), True
    only_positional = words[: words.index("/")] if "/" in words else []
    for position, word in enumerate(word for word in words if word != "/"):
        name, _, default = word.partition("=")
        if name.startswith("*"):
            is_positional = False
            if name != "*":
                offered.add("any keyword" if name.startswith("**") else f"*args from {position}")
            continue
        if is_positional:
            offered.add(f"{name} at position {position}")
        if word not in only_positional:
            offered.add(f"{name} as a keyword")
        if default:
            offered.add(f"{name} left at {default}")
        else:
            required.add(name)
    return offered, required


def command_line():
    """Each spelling of each flag, with what it takes; and the environment's variables."""
    group, lines = typer.main.get_command(app), set()
    for name, command in {"circle-tools": group, **group.commands}.items():
        arguments = [entry for entry in command.params if entry.param_type_name == "argument"]
        for position, argument in enumerate(arguments):
            lines.add(f"{name} argument {position}")
            if argument.nargs == -1:
                lines.add(f"{name} argument {position}, repeated")
        for option in (entry for entry in command.params if entry not in arguments):
            for flag in option.opts:
                lines.add(f"{name} {flag}" if option.is_flag else f"{name} {flag} VALUE")
                if option.multiple:
                    lines.add(f"{name} {flag} VALUE, repeated")
    known = (limit for limit in vars(limits).values() if isinstance(limit, limits.Limit))
    return lines | {f"${limit.variable}" for limit in known}


def json_fields(value, path=""):
    """The path of each field, and again with its type where it is not null."""
    fields = {path} if path else set()
    if isinstance(value, dict):
        return fields.union(*(json_fields(item, f"{path}.{key}") for key, item in value.items()))
    if isinstance(value, list):
        return fields.union(*(json_fields(item, f"{path}[]") for item in value))
    if value is None:
        return fields
    kind = {bool: "boolean", str: "string"}.get(type(value), "number")
    return fields | {f"{path}: {kind}"}
