"""Writes each table as a file of LaTeX with booktabs, for pdfLaTeX, XeLaTeX and LuaLaTeX alike."""

import hashlib
import logging
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from sumlab.base.files import atomic_write
from sumlab.report.paper import BETTER, WORSE, Entry, Sheet

_log = logging.getLogger(__name__)

MAIN = "table.tex"

_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "#$%&_{}"},
        # Braces stop a preceding \\ or rule from taking these as its own argument.
        **{character: "{" + character + "}" for character in "[]*`"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}\allowbreak{}",  # A signature has no space at which to break.
        '"': r"\texttt{\char34}",  # Roman type may have a curly one, and babel makes it active.
        "±": r"$\pm$",
        "×": r"$\times$",
        "λ": r"$\lambda$",
        "↓": r"$\downarrow$",
        "†": r"$\dagger$",
        "–": r"\textendash{}",
    }
)
_MARKS = {"": "", BETTER: r"\rlap{$^{*}$}", WORSE: r"\rlap{$^{\dagger}$}"}
# What pdfLaTeX sets with no package, in any font encoding.
_SAFE = "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿĆćČčŁłŃńŒœŘřŚśŠšŽž‘’“”—"
_FOREIGN = re.compile(f"[^ -~{_SAFE}]")
_CHARACTER = r"""% A character that the engine or its font lacks is shown as its code point.
\providecommand{\sumlabchar}[2]{%
  \ifdefined\Umathchar\iffontchar\font"#2 #1\else[U+#2]\fi\else[U+#2]\fi}"""
_FIT = r"""% Needs \usepackage{booktabs}. With graphicx, a table that is too wide is scaled down.
\providecommand{\sumlabfit}[1]{\ifdefined\resizebox
  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}\else#1\fi}"""

# The text block of the article class, which is narrower than most, in characters of \footnotesize.
_PAGE_WIDTH, _PAGE_LINES = 80, 52
_POINTS = 4.3  # Of such a character.
# The type's size, the width of its characters and the space on each side of a column, in points.
_ROOMY, _COMPACT = (r"\footnotesize", _POINTS, 4), (r"\scriptsize", 4.0, 2)
_NARROWEST_LABEL = 16
_LONGEST_WORD = 30  # A longer one may break, as may a word that is wider than its column.
_FEWEST_LINES = 10


def write_tables(sheets: Sequence[Sheet], name: str, folder: Path) -> None:
    """Writes the tables of the run `name`, and deletes those of ours that it no longer has.

    A file's first line tells ours from a user's own, and from a copy under another name. It also
    tells whether the file has been edited since, in which case it is never deleted.
    """
    contents = render(sheets, name)
    for file, text in contents.items():
        path, body = folder / file, text.encode("utf-8", errors="backslashreplace")
        if file != MAIN and path.exists() and not _read(path).startswith(_mark(file)):
            _log.warning("Leaving %s as it is, since sumlab did not write it.", path)
            continue
        with atomic_write(path) as temporary:
            temporary.write_bytes(_stamped(file, body))
    for path in folder.glob("table-*.tex"):
        if path.name not in contents:
            content = _read(path)
            if content == _stamped(path.name, content.partition(b"\n")[2]):
                path.unlink(missing_ok=True)


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _mark(file: str) -> bytes:
    return f"% sumlab:{file}:".encode(errors="backslashreplace")


def _stamped(file: str, body: bytes) -> bytes:
    stamp = f"{hashlib.sha256(body).hexdigest()[:16]} Every report replaces this file; edit a copy."
    return _mark(file) + stamp.encode() + b"\n" + body


def render(sheets: Sequence[Sheet], name: str) -> dict[str, str]:
    """Each table's text by its file's name."""
    label = re.sub(r"[^A-Za-z0-9_.-]+", "-", name)
    if label != name:  # Two names must not come to share a label.
        label += "-" + hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:6]
    contents = {MAIN: _file(sheets[0], f"tab:{label}")}
    for sheet in sheets[1:]:
        key = "-".join(re.findall("[a-z0-9]+", sheet.name.lower()))[:60].strip("-") or "more"
        while f"table-{key}.tex" in contents:
            key += "-2"
        contents[f"table-{key}.tex"] = _file(sheet, f"tab:{label}:{key}")
    return contents


def _file(sheet: Sheet, label: str) -> str:
    text = "\n".join(_floats(sheet, label))
    return "\n".join([_FIT, *[_CHARACTER] * (r"\sumlabchar" in text), text, ""])


def _floats(sheet: Sheet, label: str) -> Iterator[str]:
    """One float, unless the rows are more than a page holds."""
    style, first, room = _layout(sheet)
    remarks = [" ".join(map(_sentence, texts)) for texts in (sheet.notes, sheet.details) if texts]
    taken = 1.5 * _height(sheet.caption, 0.85 * _PAGE_WIDTH) + 4
    taken += 0.85 * sum(_height(text, 1.1 * _PAGE_WIDTH) for text in remarks)

    for page, body in enumerate(_pages(sheet, room, _PAGE_LINES - taken)):
        yield from (r"\begin{table*}", style)
        if page:
            yield r"\addtocounter{table}{-1}"
            yield rf"\caption[]{{{_prose(sheet.title.rstrip('.'))} (continued).}}"
        else:
            yield from (rf"\caption{{{_prose(sheet.caption)}}}", rf"\label{{{label}}}")
        yield from (r"\smallskip", r"\sumlabfit{%")
        yield rf"\begin{{tabular}}{{{first}{'r' * (len(sheet.header) - 1)}}}"
        yield from (r"\toprule", " & ".join(map(_escape, sheet.header)) + r" \\", *body)
        yield from (r"\bottomrule", r"\end{tabular}}", r"\par\smallskip\raggedright\scriptsize")
        yield from (_prose(text) + r"\par" for text in remarks)
        yield r"\end{table*}"


def _layout(sheet: Sheet) -> tuple[str, str, int | None]:
    """The table's style, its first column's type, and the length at which labels wrap, if any."""
    lines = [line for section in sheet.sections for line in section.lines]
    labels, *figures = (
        max([_width(header), *(_width(line[index].text) + line[index].bold for line in lines)])
        for index, header in enumerate(sheet.header)
    )
    for size, points, gap in (_ROOMY, _COMPACT):
        style = rf"\centering{size}\setlength{{\tabcolsep}}{{{gap}pt}}"
        room = int((_PAGE_WIDTH * _POINTS - 2 * gap * len(sheet.header)) / points) - sum(figures)
        if labels <= room:
            return style, "l", None
        if room >= _NARROWEST_LABEL:
            break
    room = max(room, _NARROWEST_LABEL)
    return (style, "l", None) if labels <= room else (style, f"p{{{room * points:.0f}pt}}", room)


def _pages(sheet: Sheet, room: int | None, height: float) -> list[list[str]]:
    """The body's lines for each float. With `room`, labels wrap at so many characters."""
    lines = [line for section in sheet.sections for line in section.lines]
    spreads = [
        max((line[index].text.partition("±")[2] for line in lines), key=len, default="")
        for index in range(1, len(sheet.header))
    ]
    pages: list[list[str]] = [[]]
    used = 0.0
    for heading, members in sheet.sections:
        opening = [r"\midrule"]
        if len(sheet.sections) > 1:
            long = _width(heading) > _PAGE_WIDTH - 2
            kind = f"p{{{(_PAGE_WIDTH - 2) * _POINTS:.0f}pt}}" if long else "l"
            text = rf"\textit{{{_prose(heading)}}}"
            opening.append(rf"\multicolumn{{{len(sheet.header)}}}{{{kind}}}{{{text}}} \\")
        for index, (name, *entries) in enumerate(members):
            need = _height(name.text, 0.85 * room) if room and _width(name.text) > room else 1
            if used and used + need > max(_FEWEST_LINES, height):
                pages.append([])
                used = 0
            if index == 0 or not pages[-1]:
                pages[-1] += opening
                used += len(opening) - 0.5
            label = _escape(name.text)
            if room:  # The box keeps \raggedright from changing what ends the row.
                label = _prose(name.text, min(room * 2 // 3, _LONGEST_WORD))
                label = rf"\parbox[t]{{\linewidth}}{{\raggedright\hangindent1em {label}\strut}}"
            pages[-1].append(" & ".join([label, *map(_figure, entries, spreads)]) + r" \\")
            used += need
    return pages


def _figure(entry: Entry, widest_spread: str) -> str:
    """A figure with no spread leaves room for one, which keeps the decimal points in line."""
    mean, _, spread = entry.text.partition("±")
    text = re.sub(r"(?<![\w}])-(?=\d)", "$-$", _escape(mean))
    text = rf"\textbf{{{text}}}" if entry.bold else text
    if spread:
        return text + _spread(spread) + _MARKS[entry.mark]
    blank = rf"\phantom{{{_spread(widest_spread)}}}" if widest_spread else ""
    return text + _MARKS[entry.mark] + blank


def _spread(text: str) -> str:
    return rf"{{\tiny$\pm${_escape(text)}}}"


def _width(text: str) -> int:
    """In characters of average width. A foreign one takes up that of its code point."""
    wide = sum(c.isupper() or c in "mw=+±%&#@<>" for c in text) * 0.5
    narrow = sum(c in " .,:;'()[]|iljtf" for c in text) * 0.35
    foreign = len(_FOREIGN.findall(text.translate(_ESCAPES))) * 8
    return math.ceil(len(text) + wide - narrow + foreign)


def _height(text: str, room: float) -> int:
    return math.ceil(_width(text) / room)


def _sentence(text: str) -> str:
    return text.removeprefix("Note: ") + "." * (not text.endswith((".", "!", "?")))


def _prose(text: str, longest: int = _LONGEST_WORD) -> str:
    """Text that may break inside a long word, such as a path: best after its punctuation."""

    def broken(word: str) -> str:
        if _width(word) <= longest or ("|" in word and len(max(word.split("|"), key=len)) < 24):
            return _escape(word)
        size = 2 if _FOREIGN.search(word) else longest * 2 // 3
        pieces = re.findall(rf"[^/=:,._]{{1,{size}}}[/=:,._]?|.", word)
        return r"\allowbreak{}".join(map(_escape, pieces))

    return " ".join(map(broken, unicodedata.normalize("NFC", text).split(" ")))


def _escape(text: str) -> str:
    text = unicodedata.normalize("NFC", text).translate(_ESCAPES)
    text = _FOREIGN.sub(lambda found: rf"\sumlabchar{{{found[0]}}}{{{ord(found[0]):04X}}}", text)
    return re.sub(r"([-',])(?=\1)", r"\1{}", text)  # TeX joins these, as -- into a dash.
