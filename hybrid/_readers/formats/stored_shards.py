"""Opens a graph stored in shards. Each host reads and checks only the pieces of its rows."""

import json
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import accumulate
from pathlib import PurePath
from typing import Any

import numpy as np

from gimv._files import shards_layout as layout
from gimv._files.folders import Folder
from gimv._files.locations import Location, unreadable
from gimv._files.streams import DamageError
from gimv._readers.common.source import Reading
from gimv._readers.formats import stored_checks
from gimv._readers.formats.stored_checks import require
from gimv.scheduler.cluster.session import Session
from gimv.scheduler.graphs.builder import as_run_errors
from gimv.scheduler.graphs.graph_source import GraphSource
from gimv.scheduler.graphs.hosts import choose_hosts
from gimv.scheduler.graphs.sharded_source import ShardedSource
from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.errors import InputError
from gimv.tasks.graph.store import VECTOR_BYTES, Manifest, StoredGraph
from gimv.tasks.messages import warn
from gimv.tasks.sharding import holding
from gimv.tasks.system.scratch import Scratch, largest_room, new_name
from gimv.tasks.system.threads import Pool
from gimv.tasks.worker.attaching import graph_here

NO_ROWS = Span(0, 0)
DOWNLOADS = 4  # at once


def is_stored_in_shards(locations: Sequence[Location]) -> bool:
    """Given the files of a folder."""
    return any(layout.OWN.fullmatch(PurePath(each.path).name) for each in locations)


@dataclass(frozen=True)
class StoredShards:
    """What a folder's manifest says. It is the `Origin` of the rows, at first and after a loss."""

    folder: Folder
    manifest: Manifest
    reading: Reading
    token: str
    bounds: dict[str, list[int]] = field(repr=False)  # of each array's pieces, from 0
    checksums: dict[str, list[int]] = field(repr=False)

    @classmethod
    def open(cls, folder: Folder, found: Sequence[Location]) -> "StoredShards":
        """Reads only the manifest. ``found`` are the files that the folder's name led to."""
        try:
            if not folder.sees(layout.MANIFEST):
                raise _no_manifest(folder, found)
            data = folder.read(layout.MANIFEST)
        except OSError as error:
            raise unreadable(folder.show(layout.MANIFEST), error) from None
        with stored_checks.making_sense(partial(_damaged, folder, layout.MANIFEST)):
            contents = _unsealed(folder, data)
            manifest, reading = stored_checks.interpret(contents)
            bounds, checksums = {}, {}
            for name in manifest.arrays:
                sizes = [each["bytes"] for each in contents["arrays"][name]]
                require(all(type(size) is int and size > 0 for size in sizes), "a piece is empty")
                require(stored_checks.is_length(manifest, name, sum(sizes)), f"{name} is cut short")
                bounds[name] = [0, *accumulate(sizes)]
                checksums[name] = [int(each["crc32"]) for each in contents["arrays"][name]]
            token = str(contents["token"])
            named = layout.PIECE.fullmatch(layout.piece_name("rank", NO_ROWS, token))
            require(named is not None, "its pieces have no names")
            return cls(folder, manifest, reading, token, bounds, checksums)

    def load(self, session: Session) -> GraphSource:
        """In shards if those are asked for or needed. Otherwise it is an ordinary graph."""
        nbytes = sum(bounds[-1] for bounds in self.bounds.values())
        nbytes += VECTOR_BYTES * self.manifest.vertices
        hosts = choose_hosts(session, nbytes, self._is_seen)
        if hosts and all(host.seen.passes for host in hosts):
            source = ShardedSource.open(session, self.manifest, self, len(hosts))
        elif not (hosts or session.in_process) and nbytes > largest_room():
            source = ShardedSource.open(session, self.manifest, self, 1)
        else:
            if hosts:
                warn(f"some hosts cannot see {self.folder.name}, so all of it is read here first")
            return self._load_here(nbytes)
        return source

    def fill(self, source: ShardedSource, wanted: Mapping[str, Span]) -> None:
        session = source.session
        asked = {
            address: session.submit("gimv-load", address, self._take, source.name, rows)
            for address, rows in wanted.items()
        }
        with as_run_errors():
            for address, future in asked.items():
                session.result(future, [address])

    def _load_here(self, nbytes: int) -> GraphSource:
        folder, pool = Scratch.create(new_name(), nbytes), Pool(DOWNLOADS)
        for name, checksums in self.checksums.items():
            folder.write(name, pool.map(partial(self._piece, name), range(len(checksums))))
        graph = StoredGraph(folder, self.manifest)
        self._refuse(stored_checks.inconsistency(graph))
        self.manifest.write(folder)
        return GraphSource(folder.name, self.manifest, graph)

    def _take(self, name: str, rows: Span) -> None:
        """The Dask task that brings a host those rows. It checks the offsets before using them."""
        piece = lru_cache(1)(self._piece)  # consecutive reads end and begin in the same one

        def parts(array: str, wanted: Span) -> Iterator[HostArray]:
            bounds = self.bounds[array]
            for index in range(bisect_right(bounds, wanted.start) - 1, len(bounds) - 1):
                if (first := bounds[index]) >= wanted.stop:
                    return
                yield piece(array, index)[max(wanted.start - first, 0) : wanted.stop - first]

        def read(array: str, wanted: Span | None) -> HostArray:
            data = np.empty((wanted := wanted or Span(0, self.bounds[array][-1])).size, np.uint8)
            end = 0
            for part in parts(array, wanted):
                data[end : (end := end + len(part))] = part
            return data

        if StoredGraph.find(name) is None:
            holding.take_rows(name, self.manifest, NO_ROWS, read)
            self._refuse(stored_checks.of_vertices(graph_here(name)))
        holding.take_rows(name, self.manifest, rows, read)
        self._refuse(stored_checks.of_rows(graph_here(name), rows))

    def _piece(self, array: str, index: int) -> HostArray:
        part = Span(*self.bounds[array][index : index + 2])
        name = layout.piece_name(array, part, self.token)
        try:
            data = self.folder.read(name)
        except OSError as error:
            raise unreadable(self.folder.show(name), error) from None
        if len(data) != part.size:
            problem = f"it has {len(data):,} bytes, and should have {part.size:,}"
            raise _damaged(self.folder, name, problem)
        if zlib.crc32(data) != self.checksums[array][index]:
            raise _damaged(self.folder, name, "it does not match its checksum")
        return np.frombuffer(data, np.uint8)

    def _is_seen(self) -> bool:
        """By a name that no other graph has: the same path may be another folder there."""
        first = Span(*self.bounds["rank"][:2])
        return self.folder.sees(layout.piece_name("rank", first, self.token))

    def _refuse(self, problem: str | None) -> None:
        if problem:
            raise InputError(f"{self.folder.name}: the stored graph is damaged ({problem})")


def _unsealed(folder: Folder, data: bytes) -> Any:
    if not (heading := layout.HEADING.match(data)):
        raise DamageError("its first line is not that of a manifest")
    if (version := int(heading[1])) > layout.VERSION:
        raise InputError(
            f"{folder.name} is stored in shards of version {version}, and this gimv reads up to "
            f"version {layout.VERSION}; upgrade gimv"
        )
    text = data[heading.end() :]
    require(zlib.crc32(text) == int(heading[2], 16), "it does not match its checksum")
    return json.loads(text)


def _no_manifest(folder: Folder, found: Sequence[Location]) -> InputError:
    for each in found:
        if PurePath(each.path).name == layout.MANIFEST:
            there = each.name.removesuffix(layout.MANIFEST) or "./"
            return InputError(
                f"{folder.name} takes in files of the stored graph {there}: read that folder by "
                "its own name, or else leave it out"
            )
    return InputError(
        f"{folder.name} has pieces of a stored graph, but no {layout.MANIFEST}: it was not written "
        "or copied to the end, or is not the folder that they are in"
    )


def _damaged(folder: Folder, name: str, cause: object) -> InputError:
    return InputError(f"{folder.show(name)}: the file is damaged or cut short ({cause})")
