"""Text that HTML, matplotlib or a spreadsheet would like to act on."""

import json
import re
import shutil
import subprocess

import pytest

HOSTILE = "</script><script>alert(1)</script><!-- <img src=x> $x^$ 5% a_b =SUM(A1) &amp; {{7*7}}"
DATASET = "<script>$x^$ 5% a_b =SUM(A1)"
SYSTEMS = ["=SUM(A1) $x^$", "_50% <i>a_b", "</script><script>alert(2)</script>", "<b>broken"]
FILLER = "Nothing more was said on that day, which was"
NEEDLE = "A (rare) a+b?"  # It ends one article, and a pattern would misread it.


def embedded(folder):
    """What the page gives its script."""
    page = (folder / "report.html").read_text(encoding="utf-8")
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


def pdf_text(content):
    """Without spaces, since a name may have been wrapped."""
    if not shutil.which("pdftotext"):
        pytest.skip("Needs pdftotext.")
    text = subprocess.check_output(["pdftotext", "-raw", "-", "-"], input=content).decode()
    return "".join(text.split())
