"""flatc's classes for TFLite: `Model` reads a file in place, and `ModelT` builds or edits one.

They check nothing. A file that they build must be finished with the identifier b"TFL3".
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # flatc's code has no annotations.

    def __getattr__(name: str) -> Any: ...

else:
    from circle_tools_generated.tflite_generated import *  # noqa: F403
