"""Self-contained pages: a model's graph, and a comparison layer by layer."""

from circle_tools.reports.html.pages import comparison_page, model_page

__all__ = ["comparison_page", "model_page"]
