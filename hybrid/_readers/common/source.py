"""What a reader is asked for, and what it returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gimv._files.locations import Location
from gimv._readers.common.filters import Filter
from gimv.scheduler.graphs.sharded_source import ShardedSource
from gimv.tasks.building.batches import Batch, Intake, Part
from gimv.tasks.errors import InputError
from gimv.tasks.graph.edges import Duplicates, Generated

BATCH_EDGES = 1 << 20
BATCH_BYTES_PER_EDGE = 64
SCRATCH_PER_EDGE, SCRATCH_PER_BYTE = 128, 8
SIDES = "source", "target"  # of a bipartite graph whose columns have no names
OF_TABLES = "src", "dst", "weight", "vertices", "bipartite", "filters"  # the options that apply
ASSUMED = "assumed"  # why a graph is directed when nothing says


@dataclass(frozen=True)
class Request:
    """The options of `gimv.read` that concern a reader."""

    format: str | None = None
    directed: bool | None = None
    src: Any = None
    dst: Any = None
    weight: Any = None
    unweighted: bool = False
    header: bool | None = None
    duplicates: Duplicates | None = None
    vertices: Any = None
    delimiter: str | None = None
    encoding: str | None = None
    skip_rows: int = 0
    bipartite: bool = False
    filters: Filter | None = None
    drop_self_loops: bool = False
    drop_missing: bool = False
    id_type: str | None = None
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)

    def refuse(self, what: str, *, but: Sequence[str] = ()) -> None:
        """Raise an error if any option is given that only tables and text have."""
        for option in ("src", "dst", "weight", "header", "vertices", "delimiter", "filters"):
            if getattr(self, option) is not None and option not in but:
                raise InputError(f"the option {option} does not apply to {what}")
        if self.bipartite and "bipartite" not in but:
            raise InputError(f"the option bipartite does not apply to {what}")


@dataclass(frozen=True)
class Reading:
    """What was read, and what was assumed. A graph keeps it, and so does its stored form."""

    format: str
    direction: str  # what says so
    weights: str | None = None  # where they came from
    notes: tuple[str, ...] = ()
    start: int | None = None  # the vertex that the file says to search from
    sides: tuple[str, str] | None = None  # their names, if sources and targets have separate ids
    spare: tuple[str, ...] = ()  # columns of numbers that could have been the weights


@dataclass(frozen=True)
class Suspect:
    """Words that were read as ids, and may be a header if nothing else names them."""

    ids: tuple[str, ...]
    arcs: int  # that their own row gave each
    warning: str


@dataclass(frozen=True)
class Shape:
    """What the edges turned out to mean."""

    reading: Reading
    directed: bool  # unless the user says otherwise
    ids: range | None = None  # None when they are those that the batches name
    mirrored: bool = False  # every arc came with its reverse
    suspects: tuple[Suspect, ...] = ()
    ends: tuple[Any, ...] = ()  # the names of their columns


@dataclass
class Facts:
    """What a part learned beside its edges."""

    lines: int = 0
    entries: int = 0
    rows: int = 0  # of vertices
    loops: int = 0
    balance: int = 0  # 0 if every arc had its reverse
    missing: int = 0  # rows left out for a missing end
    filtered: int = 0  # rows left out by the filters
    marks: dict[str, int] = field(default_factory=dict)  # things seen, and the first line of each
    found: Any = None  # what the format itself needs to hand back

    def add(self, later: "Facts") -> None:
        for mark, line in later.marks.items():
            self.marks.setdefault(mark, self.lines + line)
        self.lines += later.lines
        self.entries += later.entries
        self.rows += later.rows
        self.loops += later.loops
        self.missing += later.missing
        self.filtered += later.filtered
        self.balance = (self.balance + later.balance) % 2**64
        self.found = later.found if self.found is None else self.found


@dataclass(frozen=True)
class Source:
    """Each part is given an `Intake`, and returns a list of `Scanned`."""

    parts: Sequence[Part] | Generated
    conclude: Callable[[dict[str, Facts]], Shape]  # from each file's facts, by name
    edges: int  # at a guess
    files: Sequence[Location] | None = (
        None  # that workers must see; None if only the client can read it
    )
    lazy: Sequence[Any] = ()  # a delayed argument for each of the first parts
    open_ended: bool = False  # a pipe or a URL, which may hold any amount
    bipartite: bool = False  # whether or not that was asked for
    beside: ShardedSource | None = None  # then its one part runs on each of that graph's hosts
    whole: Callable[[], "Source"] | None = None  # and this gives the same edges in the client

    @property
    def scratch_bytes(self) -> int:
        """Enough for long text ids: this decides whether reading may use shared memory."""
        if isinstance(self.parts, Generated):
            return 0
        sizes = sum(each.size or 0 for each in self.files or ())
        return (
            2**62
            if self.open_ended
            else max(SCRATCH_PER_EDGE * self.edges, SCRATCH_PER_BYTE * sizes)
        )


@dataclass(frozen=True)
class Scanned:
    """Of consecutive lines of one file."""

    name: str
    facts: Facts
    error: str | None = None  # on the last of those lines


def side_names(columns: Sequence[Any] | None) -> tuple[str, str]:
    """Of a bipartite graph, from the names of its source and target columns."""
    first, second = columns[:2] if columns else SIDES
    named = isinstance(first, str) and isinstance(second, str) and first and second
    if not named or f"{first}:".startswith(f"{second}:") or second.startswith(f"{first}:"):
        return SIDES  # SIDE:ID could then name a vertex of either
    return first, second


def tally(scanned: Iterable[Scanned]) -> dict[str, Facts]:
    totals: dict[str, Facts] = {}
    for each in scanned:
        total = totals.setdefault(each.name, Facts())
        total.add(each.facts)
        if each.error:
            raise InputError(f"{each.name}, line {total.lines}: {each.error}")
    return totals


def batch_edges(intake: Intake) -> int:
    return intake.context.piece(BATCH_EDGES, BATCH_BYTES_PER_EDGE)


def add_batches(batches: Sequence[Batch], intake: Intake) -> list[Scanned]:
    """A part for edges or vertices that are in memory already."""
    size = batch_edges(intake)
    pieces = (
        Batch(*(None if column is None else column[start : start + size] for column in batch))
        for batch in batches
        for start in range(0, len(batch.src), size)
    )
    intake.context.pool.each(intake.add, pieces)
    return []
