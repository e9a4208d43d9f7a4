"""The recipes of ONE's tflchef and circlechef. As by them, the model is built but not checked."""

from circle_tools.importers.recipe.reading import FORMAT

__all__ = ["FORMAT"]
