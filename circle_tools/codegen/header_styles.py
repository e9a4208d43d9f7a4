"""The two kinds of header: onert-micro's test-data classes, and plain C."""

import textwrap
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from circle_tools.codegen import c_text
from circle_tools.errors import CircleToolsError, located
from circle_tools.graph import Subgraph, Tensor, TensorType
from circle_tools.numerics import Array

Vectors: TypeAlias = list[tuple[Tensor, Array]]

_MOST_SKETCHED = 64
_SKETCH_WIDTH = 90


@dataclass
class Contents:
    name: str
    """A valid identifier."""
    model: bytes | memoryview
    graph: Subgraph
    remarks: list[str]
    inputs: Vectors
    outputs: Vectors | None
    """None for a negative test."""


def class_name(name: str, *, is_negative: bool) -> str:
    camel = c_text.camel_case(name)
    if is_negative:
        camel = c_text.camel_case(name.removeprefix("neg_"))
    return f"{'Neg' * is_negative}TestData{camel}{'Model' * (camel == 'Base')}"


def onert_micro(contents: Contents) -> str:
    name, outputs = contents.name, contents.outputs
    is_negative = outputs is None
    space = f"neg_{name}" if is_negative and not name.startswith("neg_") else name
    guard = f"ONERT_MICRO_TEST_MODELS_{space.upper()}_H"
    input_names = [f"input{at + 1}_data" for at in range(len(contents.inputs))]
    output_names = [f"reference_output_data_{at + 1}" for at in range(len(outputs or ()))]
    input_names = ["input_data"] if len(input_names) == 1 else input_names
    output_names = ["reference_output_data"] if len(output_names) == 1 else output_names

    vectors, types = [], {}
    for variable, (tensor, values) in zip(
        input_names + output_names, contents.inputs + (outputs or []), strict=True
    ):
        types[variable], literals = _elements(tensor, values)
        declaration = f"const std::vector<{types[variable]}> {variable}"
        vectors.append(f"{c_text.initializer(declaration, literals)}\n\n")

    members = [
        "  const unsigned char *get_model_ptr() override final\n"
        f"  {{\n    return {space}::test_kernel_model_circle;\n  }}\n"
    ]
    base = "NegTestDataBase"
    if not is_negative:
        fallback = next(iter(types.values()), "float")
        given, wanted = (_main_type(it, types, fallback) for it in (input_names, output_names))
        base = f"TestDataBase<{given}>" if given == wanted else f"TestDataBase<{given}, {wanted}>"
        members += _getters("input", given, space, {it: types[it] for it in input_names})
        members += _getters("output", wanted, space, {it: types[it] for it in output_names})
    body = "\n".join(members)

    return f"""\
#ifndef {guard}
#define {guard}

#include "test_models/TestDataBase.h"

#include <cassert>
#include <cmath>
#include <cstdint>
#include <vector>

namespace onert_micro
{{
namespace test_model
{{
namespace {space}
{{
{c_text.comment([*sketch(contents.graph), "", *contents.remarks])}
alignas(16) const unsigned char test_kernel_model_circle[] = {{
{c_text.byte_rows(contents.model)}}};

{"".join(vectors)}}} // namespace {space}

class {class_name(name, is_negative=is_negative)} : public {base}
{{
public:
{body}}};

}} // namespace test_model
}} // namespace onert_micro

#endif // {guard}
"""


def _main_type(variables: list[str], types: dict[str, str], fallback: str) -> str:
    kinds = [types[variable] for variable in variables]
    return max(kinds, key=kinds.count, default=fallback)


def _getters(role: str, main_type: str, space: str, types: dict[str, str]) -> list[str]:
    """The base class has one type for each role, so a vector of another gets its own getter."""
    cases, others = "", []
    for index, (variable, kind) in enumerate(types.items()):
        if kind == main_type:
            cases += f"      case {index}:\n        return {space}::{variable};\n"
        else:
            others.append(
                f"  const std::vector<{kind}> &get_{role}_data_{index}()\n"
                f"  {{\n    return {space}::{variable};\n  }}\n"
            )
    by_index = f"""\
  const std::vector<{main_type}> &get_{role}_data_by_index(int i) override final
  {{
    switch (i)
    {{
{cases}      default:
        assert(false && "Wrong {role} index");
    }}
    static const std::vector<{main_type}> none;
    return none;
  }}
"""
    return [by_index, *others]


def plain_c(contents: Contents) -> str:
    name = contents.name
    guard = f"CIRCLE_TOOLS_{name.upper()}_H"
    blocks = [
        _c_tensor(f"{name}_{role}_{index}", tensor, values)
        for role, vectors in (("input", contents.inputs), ("output", contents.outputs or []))
        for index, (tensor, values) in enumerate(vectors)
    ]
    return f"""\
{c_text.comment([*sketch(contents.graph), "", *contents.remarks])}
#ifndef {guard}
#define {guard}

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#ifndef __cplusplus
#include <stdalign.h>
#include <stdbool.h>
#endif

#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-const-variable"
#endif

alignas(16) static const unsigned char {name}_model[] = {{
{c_text.byte_rows(contents.model)}}};
static const size_t {name}_model_len = {len(contents.model)};

{"".join(blocks)}#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif

#endif /* {guard} */
"""


def _c_tensor(prefix: str, tensor: Tensor, values: Array) -> str:
    def array(suffix: str, kind: str, literals: list[str]) -> str:
        # C has no empty arrays; the length or the rank says that this one is.
        return c_text.initializer(f"static const {kind} {prefix}{suffix}[]", literals or ["0"])

    kind, literals = _elements(tensor, values)
    lines = [
        f"/* {c_text.comment_text(tensor.name)}: {tensor.type} */",
        array("", kind, literals),
        f"static const size_t {prefix}_len = {len(literals)};",
        array("_shape", "int32_t", [str(size) for size in values.shape]),
        f"static const size_t {prefix}_rank = {values.ndim};",
    ]
    if tensor.quantization and tensor.is_quantized:
        quantization = tensor.quantization
        _, scales = c_text.elements(np.array(quantization.scales, np.float32), TensorType.FLOAT32)
        _, points = c_text.elements(np.array(quantization.zero_points or [0]), TensorType.INT64)
        wide = "int64_t" if any(abs(it) >= 2**31 for it in quantization.zero_points) else "int32_t"
        if len(scales) == 1:
            lines.append(f"static const float {prefix}_scale = {scales[0]};")
            lines.append(f"static const {wide} {prefix}_zero_point = {points[0]};")
        else:
            lines += [array("_scales", "float", scales), array("_zero_points", wide, points)]
            lines.append(
                f"static const int32_t {prefix}_quantized_dimension = {quantization.axis};"
            )
    return "\n".join([*lines, "", ""])


def _elements(tensor: Tensor, values: Array) -> tuple[str, list[str]]:
    with located(f"tensor {tensor.name!r}"):
        return c_text.elements(values, tensor.type)


def sketch(graph: Subgraph) -> list[str]:
    """The inputs, the operators in order and the outputs, top to bottom."""

    def box(role: str, tensor: Tensor) -> str:
        shape = ", ".join(map(str, tensor.shape))
        if tensor.is_constant and tensor.size <= 8 and tensor.type is TensorType.INT32:
            with suppress(CircleToolsError):  # A negative model's buffer may be too short.
                return f"{role}({tensor.data.tolist()})"
        quantization = f", {tensor.quantization}" if tensor.is_quantized else ""
        return f"{role}({shape}) {tensor.type}{quantization}"

    sources = [box("Input", tensor) for tensor in graph.inputs]
    if len(graph.operators) == 1:
        operands = filter(None, graph.operators[0].inputs)
        sources += [box("Const", tensor) for tensor in operands if tensor.is_constant]
    names = [operator.name for operator in graph.operators[:_MOST_SKETCHED]]
    if more := len(graph.operators) - len(names):
        names.append(f"and {more} more")
    operators = textwrap.wrap(", ".join(names), _SKETCH_WIDTH)
    results = [box("Output", tensor) for tensor in graph.outputs]
    return [f"  {line}" for line in (*sources, "    |", *operators, "    |", *results)]
