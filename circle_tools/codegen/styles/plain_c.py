"""A header in plain C."""

import numpy as np

from circle_tools.codegen import c_text
from circle_tools.codegen.styles.contents import Contents, elements, sketch
from circle_tools.graph import Tensor, TensorType
from circle_tools.numerics import Array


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

    kind, literals = elements(tensor, values)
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
