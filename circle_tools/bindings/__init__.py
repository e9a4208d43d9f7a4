"""The Python classes that flatc generates from our schemas. Nothing else imports this package."""

from circle_tools.bindings import circle as circle
from circle_tools.bindings import tflite as tflite
