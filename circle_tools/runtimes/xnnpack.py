"""LiteRT's default interpreter, which hands most operators to XNNPACK."""

from circle_tools.runtimes.litert.driver import run_default
from circle_tools.runtimes.runtime import Driver, Runtime

XNNPACK = Runtime(
    "xnnpack",
    release="ai-edge-litert 2.4.1, default interpreter",
    driver=Driver(run_default, "ai_edge_litert", "litert"),
)
