"""WebNN's operators in circle's. Each lowering has the signature of its method in the standard."""

from circle_tools.importers.webnn.node import Lowering
from circle_tools.importers.webnn.operators import (
    elementwise,
    images,
    movement,
    recurrent,
    reductions,
)

LOWERINGS: dict[str, Lowering] = {
    **elementwise.LOWERINGS,
    **images.LOWERINGS,
    **movement.LOWERINGS,
    **recurrent.LOWERINGS,
    **reductions.LOWERINGS,
}
