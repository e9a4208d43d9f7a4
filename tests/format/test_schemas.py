"""Our schemas against the released TFLite bindings, and against the published layouts."""

import importlib
import inspect
import json
import re

import pytest
import tflite

from circle_tools.format.dialects import TFLITE
from circle_tools.format.layout import Layout
from circle_tools_generated import circle_layout, tflite_layout
from tests.support import shared

WRITERS = {
    "?": "Bool", "b": "Int8", "B": "Uint8", "h": "Int16", "H": "Uint16", "i": "Int32",
    "I": "Uint32", "q": "Int64", "Q": "Uint64", "f": "Float32",
}  # fmt: skip
RELEASED = {name: getattr(tflite, name) for name in dir(tflite)}
RELEASED = {name: it for name, it in RELEASED.items() if inspect.isclass(it)}


@pytest.mark.parametrize("table", [name for name, it in RELEASED.items() if hasattr(it, "Init")])
def test_table_has_the_released_slots(table):
    source = inspect.getsource(importlib.import_module(f"tflite.{table}"))
    pattern = (
        rf"def {table}Add(\w+)\(.*\):\s+(?:return )?builder.Prepend(\w+)Slot\((\d+), .*, (.*)\)"
    )
    released = re.findall(pattern, source)
    slots = TFLITE.layout.slots(table)
    assert len(slots) >= int(re.search(r"StartObject\((\d+)\)", source)[1])
    assert len(released) == source.count("Slot(")
    for name, writer, number, default in released:
        slot = slots[int(number)]
        assert slot.name.replace("_", "").lower() == name.replace("_", "").lower()
        if slot.default is None:
            assert writer == "UOffsetTRelative"
        else:
            ours = TFLITE.layout.numbers[slot.target][slot.default] if slot.target else slot.default
            assert (writer, float(default)) == (WRITERS[slot.code], ours)


@pytest.mark.parametrize("enum", [name for name, it in RELEASED.items() if not hasattr(it, "Init")])
def test_enum_has_the_released_values(enum):
    released = {name: it for name, it in vars(RELEASED[enum]).items() if isinstance(it, int)}
    assert released and released.items() <= tflite_layout.ENUMS[enum].items()


@pytest.mark.parametrize(
    ("ours", "name"), [(circle_layout, "circle-0.10"), (tflite_layout, "tflite-3d")]
)
def test_schema_has_the_whole_published_layout(ours, name):
    layout = json.loads(shared(f"layouts/{name}.json").read_text())
    enums = {name: it["values"] for name, it in layout["enums"].items()} | layout["unions"]
    assert enums == ours.ENUMS
    assert layout["tables"].keys() == ours.TABLES.keys()
    for table, fields in layout["tables"].items():
        for field, slot in zip(fields, Layout(ours).slots(table), strict=True):
            kind = slot.target or WRITERS[slot.code].lower()
            kind = {"tag": "utype", "string": "string"}.get(slot.kind, kind)
            default = (
                enums[slot.target][slot.default] if slot.default and slot.target else slot.default
            )
            wanted = field["name"], field["type"], field.get("default", 0)
            assert (slot.name, f"[{kind}]" if slot.is_vector else kind, default or 0) == wanted
