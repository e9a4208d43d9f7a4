"""flatc's classes for circle: `Model` reads a file in place, and `ModelT` builds or edits one.

They check nothing. A file that they build must be finished with the identifier b"CIR0".
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # flatc's code has no annotations.

    def __getattr__(name: str) -> Any: ...

else:
    from circle_tools_generated.circle_generated import *  # noqa: F403
