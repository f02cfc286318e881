"""Assembles the kernels' sources for a device's limits. It needs no GPU, and no library for one."""

from importlib import resources

from gimv.tasks.compiler.emit import gpu_source
from gimv.tasks.compiler.emit_expressions import C_TYPES
from gimv.tasks.compiler.emit_functions import gpu_function
from gimv.tasks.compiler.functions import TracedFunction
from gimv.tasks.compiler.program import Traced
from gimv.tasks.devices.gpu.backend import Limits
from gimv.tasks.devices.operator_kernels import HEAVY_ROW, LIGHT_ROW, WALKED_LEVELS, WALKED_VERTICES
from gimv.tasks.devices.rows import LONGER
from gimv.tasks.graph import edges, layout

CUPY_OPTIONS = ("--std=c++17",)
THREADS = 256
SWEEP_THREADS = 1024  # a segment fills shared memory, so one thread block must fill the processor
SPARSE_THREADS = 256
RESERVED_SHARED_BYTES = 1024  # for the sweep kernel's own variables
TEXT_BYTES = 32  # for a thread that parses: about two lines
DIGIT_BITS = 8
SORTED_TILE = 2048  # keys for a warp
VOTE_TABLE_BITS = 12  # 32 KB
HUB_THREADS = 1024
HUB_ROW = 8192  # arcs, beyond which a row's labels are tallied by that many threads
BATCHES = 4  # of vertices, in a pass: those of one choose their groups unaware of each other
MATCH_THREADS = 512
HELD_MATCHES = 1536  # 18 KB
PROGRAM_FILES = "update.cu", "row_sweep.cu", "sweep.cu"


def _read(name: str) -> str:
    path = resources.files("gimv.tasks.devices.gpu") / "kernels" / name
    return f'#line 1 "{name}"\n{path.read_text()}'


def _assemble(limits: Limits, *parts: str, **constants: int) -> str:
    constants |= {
        name: getattr(layout, name)
        for name in ("LANES", "SEGMENT", "SPARSE", "MAX_SUBROW", "TIGHT")
    }
    constants |= {name: getattr(edges, name) for name in ("RMAT_A", "RMAT_AB", "RMAT_ABC")}
    constants |= {name.upper(): index for index, name in enumerate(edges.GENERATORS)}
    constants |= {"THREADS": limits.block(THREADS), "HEAVY_ROW": HEAVY_ROW, "LONGER": LONGER}
    lines = [f"#define {name} {int(value)}" for name, value in constants.items()]
    return "\n".join([*lines, f"#define NO_VERTEX {edges.NO_VERTEX}u", _read("common.cu"), *parts])


def _files(*names: str) -> str:
    return "\n".join(map(_read, names))


def dialect(backend: str) -> str:
    """What goes before each source."""
    return _read(f"dialects/{backend}.h")


def cached_columns(limits: Limits, program: Traced) -> int:
    """How much of a segment fits in shared memory. Its other columns are read from the vector."""
    return min(layout.SEGMENT, (limits.shared_bytes - RESERVED_SHARED_BYTES) // program.value_bytes)


def program_source(limits: Limits, file: str, program: Traced) -> str:
    """One of `PROGRAM_FILES`. Each is compiled alone, because most runs use only two."""
    slices = [
        f"#define Column {column}\n#define SWEEP_SLICE sweep_{tile}_slice\n{_read('slice.cu')}"
        for column, tile in (("u16", "dense"), ("u32", "sparse"))
        if file == "sweep.cu"
    ]
    return _assemble(
        limits,
        *(_read("arithmetic.cu"), gpu_source(program), _read("values.cu"), *slices, _read(file)),
        CACHED=cached_columns(limits, program),
        SWEEP_THREADS=limits.block(SWEEP_THREADS),
        SPARSE_THREADS=limits.block(SPARSE_THREADS),
    )


def intake_source(limits: Limits) -> str:
    return _assemble(limits, _files("parse.cu", "ranking.cu"), TEXT_BYTES=TEXT_BYTES)


def build_source(limits: Limits, weight_dtype: str | None) -> str:
    weight_type = f"typedef {C_TYPES[weight_dtype or 'float32']} weight_type;"
    return _assemble(limits, weight_type, _files("generate.cu", "build.cu"))


def frontier_source(limits: Limits) -> str:
    return _assemble(limits, _files("rows.cu", "bitmap.cu", "search.cu", "thin.cu"))


def tally_slots(limits: Limits) -> int:
    """Of a block's hash table in shared memory."""
    fits = limits.shared_bytes - 2 * RESERVED_SHARED_BYTES >= 8 << VOTE_TABLE_BITS
    return 1 << VOTE_TABLE_BITS - (not fits)


def grouping_source(limits: Limits, for_hubs: bool) -> str:
    tallies = [
        f"#define SPACE {space}\n#define IN_SPACE(name) name##_{word}\n{_read('tally.cu')}"
        for space, word in (("LOCAL", "shared"), ("GLOBAL", "global"))
    ]
    return _assemble(
        limits,
        *(_files("rows.cu", "level.cu", "groups.cu"), *tallies, _files("move.cu", "contract.cu")),
        SLOTS=tally_slots(limits),
        BLOCK=limits.block(HUB_THREADS if for_hubs else THREADS),
        MOST_SPAN=THREADS,
        HUBS=for_hubs,
        HUB_ROW=HUB_ROW,
        BATCHES=BATCHES,
    )


def neighbourhood_source(limits: Limits) -> str:
    return _assemble(
        limits,
        _files("rows.cu", "sketches.cu", "triangles.cu", "votes.cu"),
        LIGHT_BITS=(2 * LIGHT_ROW - 1).bit_length(),  # so that a light row's table never fills
        HEAVY_BITS=tally_slots(limits).bit_length() - 1,
    )


def operator_source(
    limits: Limits, file: str, function: TracedFunction, merge: str, pulls: bool = False
) -> str:
    """map.cu, expand.cu or find.cu, with this function in it."""
    parts = (
        _files("rows.cu", "heads.cu", "put_bit.cu", "arithmetic.cu"),
        gpu_function(function),
        _read(file),
    )
    return _assemble(limits, *parts, BY_MIN=merge == "min", BY_FIRST=merge == "first", PULLS=pulls)


def pair_source(limits: Limits) -> str:
    return _assemble(limits, _files("rows.cu", "pairs.cu"))


def match_source(limits: Limits, score: TracedFunction, in_shared_memory: bool) -> str:
    return _assemble(
        limits,
        *(_files("rows.cu", "arithmetic.cu"), gpu_function(score), _read("matches.cu")),
        MATCH_THREADS=limits.block(MATCH_THREADS),
        HELD_MATCHES=HELD_MATCHES * in_shared_memory,
    )


def graph_source(limits: Limits) -> str:
    return _assemble(limits, _files("pack.cu", "gather.cu", "heads.cu", "forest.cu"))


def sort_source(limits: Limits) -> str:
    return _assemble(limits, _read("sort.cu"), DIGIT_BITS=DIGIT_BITS, SORTED_TILE=SORTED_TILE)


def walk_source(limits: Limits, offer: TracedFunction, merge: str, admit: TracedFunction) -> str:
    renamed = {"function": "admit", "Given": "Admitting"}
    renamed |= {name: f"admit_{name}" for name in ("scalar", "weight_type", "Result")}
    return _assemble(
        limits,
        "#undef active_lanes",  # a warp's vertices are not those of one word
        _files("rows.cu", "put_bit.cu", "arithmetic.cu"),
        *(f"#define {name} {new}" for name, new in renamed.items()),
        gpu_function(admit),
        *(f"#undef {name}" for name in (*renamed, "WEIGHTED", "RESULTS")),
        *(gpu_function(offer), _files("expand.cu", "walk.cu")),
        BY_MIN=merge == "min",
        BY_FIRST=False,
        PULLS=False,
        WALK_THREADS=limits.block(HUB_THREADS),
        WALKED_VERTICES=WALKED_VERTICES,
        WALKED_LEVELS=WALKED_LEVELS,
    )


def each_source(limits: Limits, parameters: str, statement: str) -> str:
    body = f"const i64 i = thread_number();\nif (i < count) {{ {statement} }}"
    return _assemble(limits, f"KERNEL each({parameters}) {{\n{body}\n}}")
