"""The flags that tell how to read a dataset, and where named datasets are kept."""

import dataclasses
import os


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each field is the flag of the same name. None leaves the choice to the reader."""

    document_column: str | None = None
    summary_column: str | None = None  # If the flag is repeated, one name a line.
    references_column: str | None = None
    id_column: str | None = None
    query_column: str | None = None
    split_column: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    # This one is no flag. If it is false, unclear references are left out rather than refused.
    needs_references: bool = True

    @property
    def summary_columns(self) -> list[str]:
        """Every column that is named to hold references."""
        return list(
            filter(None, [*(self.summary_column or "").split("\n"), self.references_column])
        )

    @property
    def numbered(self) -> bool:
        """Whether columns are given by number, as those of a table with no header are."""
        return (self.document_column or "").isdecimal()

    def given(self) -> dict[str, str]:
        """The options that are set. They are part of the data's fingerprint."""
        return {name: value for name, value in vars(self).items() if isinstance(value, str)}


def data_folder(given: str | None) -> str | None:
    """The folder of named datasets: --data_dir, or else $SUMLAB_DATA_DIR."""
    return given or os.environ.get("SUMLAB_DATA_DIR")
