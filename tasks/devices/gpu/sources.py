"""Assembles the CUDA sources. Needs neither CuPy nor a GPU, so that CI can compile them all."""

from importlib import resources

from gimv.tasks.compiler.emit import cuda_source
from gimv.tasks.compiler.emit_expressions import C_TYPES
from gimv.tasks.compiler.emit_functions import cuda_function
from gimv.tasks.compiler.functions import TracedFunction
from gimv.tasks.compiler.program import Traced
from gimv.tasks.devices.operator_kernels import HEAVY_ROW, LIGHT_ROW
from gimv.tasks.graph import edges, layout

OPTIONS = ("--std=c++17",)
THREADS = 256
SWEEP_THREADS = 1024  # a segment fills shared memory, so one thread block must fill the processor
SPARSE_THREADS = 256
ROUNDS_IN_FLIGHT = 2  # 1 KB of loads for each warp hide the latency of device memory
RESERVED_SHARED_BYTES = 1024  # for the sweep kernel's own variables
TEXT_BYTES = 32  # for a thread that parses: about two lines
PROGRAM_FILES = "update.cu", "row_sweep.cu", "sweep.cu"


def _read(name: str) -> str:
    path = resources.files("gimv.tasks.devices.gpu") / "kernels" / name
    return f'#line 1 "{name}"\n{path.read_text()}'


def _assemble(files: list[str], before: str = "", **constants: int) -> str:
    constants |= {
        name: getattr(layout, name)
        for name in ("LANES", "SEGMENT", "SPARSE", "MAX_SUBROW", "TIGHT")
    }
    constants |= {name: getattr(edges, name) for name in ("RMAT_A", "RMAT_AB", "RMAT_ABC")}
    constants |= {name.upper(): index for index, name in enumerate(edges.GENERATORS)}
    lines = [f"constexpr int {name} = {value};" for name, value in constants.items()]
    lines += [f"constexpr unsigned int NO_VERTEX = {edges.NO_VERTEX}u;", before]
    return "\n".join([*lines, *map(_read, ["common.cu", *files])])


def cached_columns(program: Traced, shared_bytes: int) -> int:
    """How much of a segment fits in shared memory. Its other columns are read from the vector."""
    return min(layout.SEGMENT, (shared_bytes - RESERVED_SHARED_BYTES) // program.value_bytes)


def program_source(file: str, program: Traced, shared_bytes: int) -> str:
    """One of `PROGRAM_FILES`. Each is compiled alone, because most runs use only two."""
    return _assemble(
        ["values.cu", file],
        _read("arithmetic.cu") + cuda_source(program),
        CACHED=cached_columns(program, shared_bytes),
        SWEEP_THREADS=SWEEP_THREADS,
        SPARSE_THREADS=SPARSE_THREADS,
        ROUNDS_IN_FLIGHT=ROUNDS_IN_FLIGHT,
    )


def intake_source() -> str:
    return _assemble(["parse.cu", "ranking.cu"], TEXT_BYTES=TEXT_BYTES)


def build_source(weight_dtype: str | None) -> str:
    weight_type = C_TYPES[weight_dtype or "float32"]
    return _assemble(["generate.cu", "build.cu"], f"typedef {weight_type} weight_type;")


def frontier_source() -> str:
    files = ["rows.cu", "bitmap.cu", "search.cu", "thin.cu"]
    return _assemble(files, THREADS=THREADS, HEAVY_ROW=HEAVY_ROW)


def neighbourhood_source() -> str:
    files = ["rows.cu", "sketches.cu", "triangles.cu", "votes.cu"]
    return _assemble(files, THREADS=THREADS, LIGHT_ROW=LIGHT_ROW)


def operator_source(file: str, function: TracedFunction, merge: str, pulls: bool) -> str:
    """map.cu, expand.cu or find.cu, with this function in it."""
    flags = {"BY_MIN": merge == "min", "BY_FIRST": merge == "first", "PULLS": pulls}
    constants = {name: int(value) for name, value in flags.items()}
    start = _assemble(
        ["rows.cu", "merge.cu"], "", THREADS=THREADS, HEAVY_ROW=HEAVY_ROW, **constants
    )
    return "\n".join([start, _read("arithmetic.cu"), cuda_function(function), _read(file)])


def graph_source() -> str:
    return _assemble(["pack.cu", "gather.cu", "forest.cu"])
