"""The symbols that an object file needs from elsewhere, by their names in C.

LLVM writes Mach-O on macOS, and ELF on Linux and, for its JIT, on Windows. llvmlite lists a file's
sections but not its symbols.
"""

import struct

from gimv.tasks.compiler.jit.source import llvm

_ELF_SYMBOL = struct.Struct("IxxH16x")  # where its name starts, and its section: 0 if it has none
_MACH_O_MAGIC = b"\xcf\xfa\xed\xfe"
_MACH_O_HEADER_BYTES = 32
_MACH_O_COMMAND = struct.Struct("II")  # its kind and its size
_MACH_O_TABLES = struct.Struct("8xIII")  # where the symbols start, how many, and where names start
_MACH_O_SYMBOL = struct.Struct("IB11x")  # where its name starts, and its type
_LC_SYMTAB = 2
_UNDEFINED_EXTERNAL = 1


def undefined_symbols(object_file: bytes) -> list[str]:
    return (_in_mach_o if object_file.startswith(_MACH_O_MAGIC) else _in_elf)(object_file)


def _in_elf(object_file: bytes) -> list[str]:
    parsed = llvm.ObjectFileRef.from_data(object_file)
    tables = {b".symtab": b"", b".strtab": b""}
    for section in parsed.sections():
        if section.name() in tables:
            tables[section.name()] = section.data()
    symbols, names = _ELF_SYMBOL.iter_unpack(tables[b".symtab"]), tables[b".strtab"]
    return [_name(names, start) for start, section in symbols if start and not section]


def _in_mach_o(object_file: bytes) -> list[str]:
    place = _MACH_O_HEADER_BYTES
    while (command := _MACH_O_COMMAND.unpack_from(object_file, place))[0] != _LC_SYMTAB:
        place += command[1]
    first, count, names = _MACH_O_TABLES.unpack_from(object_file, place)
    symbols = _MACH_O_SYMBOL.iter_unpack(object_file[first : first + count * _MACH_O_SYMBOL.size])
    starts = [start for start, kind in symbols if kind == _UNDEFINED_EXTERNAL]
    return [_name(object_file, names + start).removeprefix("_") for start in starts]


def _name(names: bytes, start: int) -> str:
    return names[start : names.index(0, start)].decode()
