"""Writes a graph with the writer of the target's format."""

from gimv._built_graph import BuiltGraph
from gimv._display.progress import Progress
from gimv._readers import NETWORKX_FORMATS
from gimv._writers import exchange, foreign, stored, stored_shards
from gimv._writers.target import Target
from gimv.scheduler.dashboard.calls import in_phase


def write(graph: BuiltGraph, target: Target, *, raw_ids: bool = False) -> None:
    if target.folder:
        with in_phase("writing"), Progress("Writing"):
            stored_shards.write(graph, target.folder)
        return
    with in_phase("writing"), Progress("Writing"), target.open() as file:
        if target.format == "gimv":
            stored.write(graph._verify(), graph._reading, file)
        elif target.format in NETWORKX_FORMATS:
            foreign.write(graph, target, file)
        else:
            exchange.write(graph, target, file, raw_ids=raw_ids)
