"""The commands that score vertices by iterating."""

from typing import Any

import click

from gimv._cli.options import INPUT, OUTPUT, PEGASUS, RUNNING, SEARCH, STOPPING, WALK, with_options
from gimv._cli.running import run

commands = click.Group()
NSTART = click.option("--nstart", metavar="FILE", help="Start from these scores, as -o wrote them.")


@commands.command()
@click.argument("graph")
@with_options(WALK, STOPPING)
@click.option("--iterations", type=int, help="Run exactly this many.")
@click.option("--personalization", metavar="FILE", help="Rows of vertex and restart weight.")
@click.option("--restart-at", metavar="VERTEX", multiple=True, help="Restart here. Repeatable.")
@NSTART
@click.option("--dtype", type=click.Choice(["float32", "float64"]), help="Fix the precision.")
@click.option(
    "--method",
    type=click.Choice(["pull", "push"]),
    default="pull",
    show_default=True,
    help="push follows the residual.",
)
@with_options(INPUT, RUNNING, OUTPUT, PEGASUS)
def pagerank(graph: str, restart_at: tuple[str, ...], **options: Any) -> None:
    """Rank the vertices of GRAPH."""
    run("pagerank", graph, {**options, "restart_at": list(restart_at) or None})


@commands.command()
@click.argument("graph")
@with_options({"source": SEARCH["source"]})
@click.option("--top", default=10, show_default=True, metavar="K", help="Rows for each source.")
@click.option(
    "--exclude-adjacent", is_flag=True, help="Leave out each source, and the vertices it points to."
)
@with_options(WALK, STOPPING, INPUT, RUNNING, OUTPUT)
def rwr(graph: str, source: tuple[str, ...], **options: Any) -> None:
    """Find the vertices of GRAPH nearest to each source, by a random walk with restart."""
    run("rwr", graph, {**options, "source": list(source) or None})


@commands.command()
@click.argument("graph")
@with_options(STOPPING, INPUT, RUNNING, OUTPUT)
def hits(graph: str, **options: Any) -> None:
    """Score the hubs and authorities of GRAPH."""
    run("hits", graph, options)


@commands.command()
@click.argument("graph")
@NSTART
@with_options(STOPPING, INPUT, RUNNING, OUTPUT)
def eigenvector(graph: str, **options: Any) -> None:
    """Score the vertices of GRAPH by its leading eigenvector."""
    run("eigenvector", graph, options)


@commands.command()
@click.argument("graph")
@click.option(
    "--alpha",
    default=0.1,
    show_default=True,
    help="The worth of a step. It must be under 1 over the largest eigenvalue.",
)
@click.option("--beta", default=1.0, show_default=True, help="Each vertex's own score.")
@click.option(
    "--normalized/--no-normalized",
    default=True,
    show_default=True,
    help="Scale the scores to a Euclidean length of 1.",
)
@NSTART
@with_options(STOPPING, INPUT, RUNNING, OUTPUT)
def katz(graph: str, **options: Any) -> None:
    """Score the vertices of GRAPH by the walks that end at each."""
    run("katz", graph, options)
