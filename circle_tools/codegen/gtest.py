"""A gtest file for onert-micro's suite, over headers of that style."""

from collections.abc import Sequence

from circle_tools.cases.case import Case
from circle_tools.cases.tolerance import rounding_noise
from circle_tools.codegen import c_text
from circle_tools.codegen.styles.onert_micro import class_name


def gtest_file(suite: str, cases: Sequence[Case]) -> str:
    """Each case's header is `<name>.h`, beside this file."""
    fixture = f"{c_text.camel_case(c_text.identifier(suite))}SweepTest"
    names = [c_text.identifier(case.name) for case in cases]
    includes = "".join(f'#include "{name}.h"\n' for name in names)
    tests = "\n".join(_test(fixture, *pair) for pair in zip(names, cases, strict=True))
    return f"""\
#include "execute/OMTestUtils.h"

{includes}
namespace onert_micro
{{
namespace execute
{{
namespace testing
{{

class {fixture} : public ::testing::Test
{{
}};

{tests}
}} // namespace testing
}} // namespace execute
}} // namespace onert_micro
"""


def _test(fixture: str, name: str, case: Case) -> str:
    lines = [f"onert_micro::test_model::{class_name(name, is_negative=case.is_negative)} data;"]
    if case.is_negative:
        lines.append('EXPECT_DEATH(checkNEGSISOKernel(&data), "");')
    else:
        lines += _positive(case)
    body = "".join(f"  {line}\n" for line in lines)
    title = f"{name.removeprefix('neg_')}_NEG" if case.is_negative else f"{name}_P"
    return f"TEST_F({fixture}, {title})\n{{\n{body}}}\n"


def _positive(case: Case) -> list[str]:
    """onert-micro's `checkKernel` takes inputs of one type, and hands back only output 0."""
    graph = case.model.main
    if (
        any(len({it.type for it in end}) > 1 for end in (graph.inputs, graph.outputs))
        or not case.expected
    ):
        return ['GTEST_SKIP() << "checkKernel needs inputs of one type and outputs of one type";']
    lines = [f"const auto output = checkKernel({len(case.inputs)}, &data);"]
    expected = case.expected[0]
    if expected.dtype != "float32":
        return [*lines, "EXPECT_EQ(output, data.get_output_data_by_index(0));"]
    noise = rounding_noise(expected)
    largest = abs(expected[abs(expected) < float("inf")]).max(initial=0)
    bound = noise.absolute + noise.relative * largest
    matcher = f"FloatArrayNear(data.get_output_data_by_index(0), {bound:.1e}f)"
    return [*lines, f"EXPECT_THAT(output, {matcher});"]
