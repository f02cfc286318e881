"""The commands that follow shortest paths."""

from typing import Any

import click

from gimv._cli.options import INPUT, OUTPUT, PEGASUS, RUNNING, SEARCH, with_options
from gimv._cli.running import run

commands = click.Group()
TARGET = click.option(
    "--target", metavar="VERTEX", multiple=True, help="Go no further than this. Repeatable."
)
SAMPLE = click.option("--k", type=int, metavar="K", help="Estimate from this many random sources.")


@commands.command()
@click.argument("graph")
@with_options(SEARCH)
@TARGET
@click.option("--depth-limit", type=int, metavar="N", help="Go no further than this.")
@click.option(
    "--method",
    type=click.Choice(["frontier", "legacy"]),
    default="frontier",
    show_default=True,
    help="legacy is Rodinia's.",
)
@click.option(
    "--balance",
    type=click.Choice(["local", "even", "strided"]),
    help="How a GPU divides the edges.  [default: for each level]",
)
@with_options(INPUT, RUNNING, OUTPUT)
def bfs(graph: str, **options: Any) -> None:
    """Count the edges from a source to each vertex of GRAPH."""
    run("bfs", graph, _with_ends(options))


@commands.command()
@click.argument("graph")
@with_options(SEARCH)
@TARGET
@click.option("--cutoff", type=float, metavar="DISTANCE", help="Go no further than this.")
@with_options(INPUT, RUNNING, OUTPUT)
def sssp(graph: str, **options: Any) -> None:
    """Find the shortest paths from a source in GRAPH, by weight."""
    run("sssp", graph, _with_ends(options))


def _with_ends(options: dict[str, Any]) -> dict[str, Any]:
    return options | {end: list(options[end]) or None for end in ("source", "target")}


@commands.command("shortest-paths")
@click.argument("graph")
@click.option("--pairs", metavar="FILE", required=True, help="Rows of source and target.")
@with_options(INPUT, RUNNING, OUTPUT)
def shortest_paths(graph: str, **options: Any) -> None:
    """Find a shortest path in GRAPH for each pair of vertices."""
    run("shortest_paths", graph, options)


@commands.command()
@click.argument("graph")
@click.option("--exact", is_flag=True, help="Search from every vertex, instead of estimating.")
@with_options(INPUT, RUNNING, OUTPUT, PEGASUS)
def radius(graph: str, **options: Any) -> None:
    """Estimate each vertex's radius, and the diameter of GRAPH."""
    run("radius", graph, options)


@commands.command()
@click.argument("graph")
@SAMPLE
@click.option("--normalized/--no-normalized", default=True, help="Divide by the number of pairs.")
@with_options(INPUT, RUNNING, OUTPUT)
def betweenness(graph: str, **options: Any) -> None:
    """Count the shortest paths through each vertex of GRAPH."""
    run("betweenness", graph, options, seed=options["seed"])


@commands.command()
@click.argument("graph")
@SAMPLE
@click.option("--harmonic", is_flag=True, help="Add up 1 / distance instead.")
@with_options(INPUT, RUNNING, OUTPUT)
def closeness(graph: str, **options: Any) -> None:
    """Score the vertices of GRAPH by how near the others are."""
    run("closeness", graph, options, seed=options["seed"])
