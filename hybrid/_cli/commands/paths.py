"""The commands that follow shortest paths."""

from typing import Any

import click

from gimv._cli.options import INPUT, OUTPUT, PEGASUS, RUNNING, SEARCH, with_options
from gimv._cli.running import run

commands = click.Group()


@commands.command()
@click.argument("graph")
@with_options(SEARCH)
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
def bfs(graph: str, source: tuple[str, ...], **options: Any) -> None:
    """Count the edges from a source to each vertex of GRAPH."""
    run("bfs", graph, {**options, "source": list(source) or None})


@commands.command()
@click.argument("graph")
@with_options(SEARCH, INPUT, RUNNING, OUTPUT)
def sssp(graph: str, source: tuple[str, ...], **options: Any) -> None:
    """Find the shortest paths from a source in GRAPH, by weight."""
    run("sssp", graph, {**options, "source": list(source) or None})


@commands.command()
@click.argument("graph")
@click.option("--exact", is_flag=True, help="Search from every vertex, instead of estimating.")
@with_options(INPUT, RUNNING, OUTPUT, PEGASUS)
def radius(graph: str, **options: Any) -> None:
    """Estimate each vertex's radius, and the diameter of GRAPH."""
    run("radius", graph, options)


@commands.command()
@click.argument("graph")
@click.option("--k", type=int, metavar="K", help="Estimate from this many random sources.")
@click.option("--normalized/--no-normalized", default=True, help="Divide by the number of pairs.")
@with_options(INPUT, RUNNING, OUTPUT)
def betweenness(graph: str, **options: Any) -> None:
    """Count the shortest paths through each vertex of GRAPH."""
    run("betweenness", graph, options, seed=options["seed"])
