"""A header of onert-micro's test-data classes."""

from circle_tools.codegen import c_text
from circle_tools.codegen.styles.contents import Contents, elements, sketch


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
        types[variable], literals = elements(tensor, values)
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
