"""`circle-tools import`."""

from pathlib import Path
from typing import Annotated

import typer

from circle_tools.cli.common import (
    CANNOT,
    Force,
    NameFilter,
    VectorPaths,
    progress,
    protect_vectors,
    tell,
)
from circle_tools.errors import CircleToolsError, LimitError, UnsupportedError
from circle_tools.support.text import counted, printable


def import_(
    paths: VectorPaths,
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Where the cases go.")
    ],
    as_header: Annotated[
        bool, typer.Option("--header", help="Write onert-micro test headers instead of folders.")
    ] = False,
    patterns: NameFilter = None,
    force: Force = False,
) -> None:
    """Write test vectors out as circle models with their tensors, or as headers for a device.

    The expected outputs are the vectors' own. Cases that circle cannot express are named and left
    out. Exit status 2 if a file is unreadable, a path holds no case or nothing was written.

    Example: circle-tools import specs/V1_2 -o cases/ --filter quant8
    """
    from circle_tools.importers.sources import Sources, matching, read_vectors
    from circle_tools.suites.importing import Imported
    from circle_tools.support import files

    imported, unsupported, errors = Imported(folder, as_headers=as_header), 0, []
    sources = Sources(paths)
    # Where the output lies inside a folder of vectors, what an earlier run put there is no input.
    is_nested = any(files.is_inside(folder, path) for path in paths)
    wanted = [
        it
        for it in sources.all
        if not (is_nested and it not in paths and files.is_inside(it, folder))
    ]
    protect_vectors(wanted)
    recognized = set()
    for source in progress(wanted, len(wanted)):
        try:
            vectors = read_vectors(source)
        except CircleToolsError as error:
            errors.append(str(error))
            recognized.add(source)
            continue
        recognized |= {source} if vectors else set()
        for vector in matching(vectors, patterns or ()):
            try:
                imported.add(vector.to_case(), source.name.partition(".")[0])
            except (UnsupportedError, LimitError) as error:
                tell(f"unsupported: {source}: {vector.name}: {error}")
                unsupported += 1
            except CircleToolsError as error:
                errors.append(f"{source}: {vector.name}: {error}")

    errors += sources.complaints(recognized)
    for message in errors:
        tell(f"error: {message}")
    print(
        printable(f"wrote {counted(imported.count, 'case')} to {folder}, {unsupported} unsupported")
    )
    if errors or not imported.count:
        raise typer.Exit(CANNOT)
