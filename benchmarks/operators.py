from pathlib import Path


def every_operator(_: Path) -> None:
    """Every operator"""
