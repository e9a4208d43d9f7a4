"""Self-contained pages: a model's graph and costs, and a comparison layer by layer."""

from circle_tools.reports.html.comparison_page import comparison_page
from circle_tools.reports.html.model_page import model_page

__all__ = ["comparison_page", "model_page"]
