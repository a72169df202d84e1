"""A study's results as tables."""

from sumlab.report.formats import write_reports
from sumlab.report.paper import html_table
from sumlab.report.text import render_text

__all__ = ["html_table", "render_text", "write_reports"]
