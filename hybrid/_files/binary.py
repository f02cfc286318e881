"""Tells the files that are not read line by line from their first bytes."""

import re

from gimv._files import stored_layout
from gimv._files.locations import Location
from gimv.tasks.errors import InputError

KINDS = {
    "parquet": "a Parquet file",
    "gimv": "a stored graph",
    "feather": "a Feather file",
    "npy": "a NumPy file",
    "xml": "an XML file",
}
_MAGIC = {
    "gimv": re.escape(stored_layout.MAGIC),
    "parquet": rb"PAR1.{0,3}[\0\x15]",
    "feather": rb"ARROW1\0\0|FEA1.*\0|\xff{4}...\0",
    "npy": rb"\x93NUMPY",
}
_XML = re.compile(r"\s*<(\?xml\s|!--|!DOCTYPE\s|(\w+:)?(graphml|gexf)(\s+[\w:]+\s*=|\s*>\s*<))")
_PAGE = re.compile(
    r"\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype\s+html|html(\s+[\w:-]+=|>\s*(<|$)))",
    re.I | re.S,
)
_EXPORT = "export its edges as CSV or Parquet"
_NOT_GRAPHS = {
    rb"version https://(git-lfs|hawser)\.github\.com/spec/": (
        "a Git LFS pointer, and not the file that it stands for; fetch that with git lfs pull"
    ),
    rb"PK\x03\x04.{26}[\w -]+\.npy": (
        "a NumPy .npz archive; name an array in it as zip://NAME.npy::ARCHIVE, or pass gimv.read "
        "the matrix from scipy.sparse.load_npz"
    ),
    rb"PK\x03\x04": (
        "a ZIP archive or a workbook; unpack it or save it as CSV, or name a file in it as "
        "zip://FILE::ARCHIVE"
    ),
    rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": "an Excel or other Office file; save it as CSV",
    rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07|\x04\x22\x4d\x18": "a 7z, RAR or LZ4 archive; unpack it",
    rb"%PDF-\d\.\d": "a PDF document, not a graph",
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a.*\0|RIFF....WEBP|II\*\0|MM\0\*": "an image, not a graph",
    rb"SQLite format 3\0|.{8}DUCK.\0": f"a SQLite or DuckDB database; {_EXPORT}",
    rb"\x89HDF\r\n|MATLAB \d\.\d MAT-file": f"an HDF5 or MATLAB file; {_EXPORT}",
    rb"\x80[\x02-\x05]": f"a Python pickle, which gimv never loads; {_EXPORT}",
}


def kind_of(location: Location, first: bytes) -> str | None:
    for kind, magic in _MAGIC.items():
        if re.match(magic, first, re.S):
            return kind
    for magic, what in _NOT_GRAPHS.items():
        if re.match(magic, first, re.S):
            raise InputError(f"{location.name} is {what}")
    letters = first.lstrip(b"\xef\xbb\xbf\xff\xfe\0").replace(b"\0", b"").decode("latin-1")
    if _PAGE.match(letters):
        raise InputError(
            f"{location.name} is an HTML page, not a graph; a download may have met a sign-in or "
            "an error page, or a page about the file in place of the raw file"
        )
    is_binary = re.search(rb"[\0-\x08\x0e-\x19]", first)
    if is_binary and location.suffix == ".graph" and location.beside(".properties"):
        raise InputError(
            f"{location.name} is in WebGraph's compressed form, which gimv does not read; "
            "write it as text with WebGraph's ArcListASCIIGraph"
        )
    return "xml" if _XML.match(letters) else None
