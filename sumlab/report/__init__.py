"""A study's results as tables, and in words."""

from sumlab.report.findings import describe_result
from sumlab.report.formats import write_reports
from sumlab.report.paper import html_table
from sumlab.report.text import render_text

__all__ = ["describe_result", "html_table", "render_text", "write_reports"]
