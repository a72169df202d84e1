"""A study's results as tables."""

from sumlab.report.formats import render_text, write_reports

__all__ = ["render_text", "write_reports"]
