"""The folder that `import` fills, with case folders or with headers."""

import json
import re
from itertools import chain, count
from pathlib import Path

from circle_tools.cases.case import Case
from circle_tools.cases.case_json import HEADER_MARK, facts_of
from circle_tools.cases.folders import write_case
from circle_tools.codegen.clang_format import fitted
from circle_tools.codegen.header import header
from circle_tools.errors import UnsupportedError
from circle_tools.support import files

_DEVICES = {"con", "prn", "aux", "nul", *(f"{it}{n}" for it in ("com", "lpt") for n in range(10))}
_LONGEST_NAME = 120


class Imported:
    """Each case gets a file name of its own, which is safe on any system whatever it is called."""

    def __init__(self, folder: Path, *, as_headers: bool = False) -> None:
        self.folder, self.as_headers, self.count = folder, as_headers, 0
        self._taken = set(_DEVICES)

    def add(self, case: Case, family: str = "") -> None:
        """Under its name or, if that is taken, as `family_name`, `family_name_2` and so on."""
        name = self._claim(case.name, family)
        if self.as_headers and case.later:
            raise UnsupportedError("it has several samples, and onert-micro's classes hold one")
        if self.as_headers:
            text = header(
                case.model,
                case.inputs or None,
                outputs=None if case.is_negative else case.expected,
                name=name,
                negative=case.is_negative,
                profile=case.profile,
            )
            # The header's own form has no place for the tolerance, which a device's test needs.
            text += "\n" + fitted(f"// {HEADER_MARK} {json.dumps(facts_of(case))}\n")
            files.make_folder(self.folder)
            files.write_text(self.folder / f"{name}.h", text, mark=HEADER_MARK)
        else:
            write_case(case, self.folder / name)
        self.count += 1

    def _claim(self, name: str, family: str) -> str:
        short, long = (
            re.sub(r"[^A-Za-z0-9]+", "_", it)[:_LONGEST_NAME].strip("_") or "case"
            for it in (name, f"{family}_{name}")
        )
        numbered = (f"{long}_{number}" for number in count(2))
        free = next(it for it in chain([short, long], numbered) if self._key(it) not in self._taken)
        self._taken.add(self._key(free))
        return free

    def _key(self, name: str) -> str:
        """Some file systems ignore letter case, and a header's class name drops underscores."""
        key = name.lower()
        return key.removeprefix("neg_").replace("_", "") if self.as_headers else key
