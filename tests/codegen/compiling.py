"""Compile and run C and C++ with every warning as an error."""

import shutil
import subprocess

from tests.support import missing

STRICT = "-Wall", "-Wextra", "-Wpedantic", "-Werror"
# The interface that onert-micro's test suite gives its headers.
TEST_DATA_BASE = """
#pragma once
#include <vector>
namespace onert_micro { namespace test_model {
struct NegTestDataBase {
  virtual ~NegTestDataBase() {}
  virtual const unsigned char *get_model_ptr() = 0;
};
template <class In, class Out = In> struct TestDataBase {
  virtual ~TestDataBase() {}
  virtual const unsigned char *get_model_ptr() = 0;
  virtual const std::vector<In> &get_input_data_by_index(int) = 0;
  virtual const std::vector<Out> &get_output_data_by_index(int) = 0;
};
}}
"""


def call(program, *arguments, folder):
    if not shutil.which(program):
        missing(f"{program} is not installed")
    done = subprocess.run([program, *arguments], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[:3000]
    return done.stdout


def write_base(folder):
    (folder / "test_models").mkdir(exist_ok=True)
    (folder / "test_models/TestDataBase.h").write_text(TEST_DATA_BASE)


def output_of(source, folder, compiler, *flags):
    """What the program writes to standard output."""
    name, standard = ("main.c", "-std=c11") if compiler == "gcc" else ("main.cpp", "-std=c++14")
    write_base(folder)
    (folder / name).write_text(source)
    call(compiler, standard, *STRICT, "-I.", name, *flags, "-o", "program", folder=folder)
    return call(str(folder / "program"), folder=folder)
