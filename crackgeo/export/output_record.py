"""What the working state remembers about the published files."""

from pydantic import BaseModel

from crackgeo.export import reviews


class PublishedFile(BaseModel, frozen=True):
    """A GeoPackage of ours, as it was when its reviews were last read."""

    digest: str  # a file that no longer has it was opened or edited
    reviews_held: int  # how many entries of the review log it was published with
    reviews_read: list[reviews.Entry] = []  # the edits that have been read from it since


class OutputRecord(BaseModel):
    """It tells our own files from edited ones, from one run to the next."""

    results: str | None = None  # the name of the GeoPackage that holds the current results
    geopackages: dict[str, PublishedFile] = {}
    other_files: list[str] = []
    preserved: list[str] = []  # digests of contents that we wrote, or have kept a copy of
    row_ids: dict[str, int] = {}  # each change's `fid`
