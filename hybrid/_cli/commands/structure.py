"""The commands that find groups and count neighbours."""

from typing import Any

import click

import gimv
from gimv._cli.options import CLUSTER, INPUT, OUTPUT, PEGASUS, RUNNING, with_options
from gimv._cli.running import reading_graph, run, start

commands = click.Group()
RESOLUTION = click.option(
    "--resolution", default=1.0, show_default=True, help="Higher favours smaller communities."
)


@commands.command()
@click.argument("graph")
@click.option("--strong", is_flag=True, help="Follow the edges' direction.")
@with_options(INPUT, RUNNING, OUTPUT, PEGASUS)
def components(graph: str, **options: Any) -> None:
    """Label the components of GRAPH."""
    run("components", graph, options)


@commands.command()
@click.argument("graph")
@click.option("--distribution", is_flag=True, help="Write how many vertices have each degree.")
@with_options(INPUT, RUNNING, OUTPUT)
def degrees(graph: str, **options: Any) -> None:
    """Count the edges at each vertex of GRAPH."""
    run("degrees", graph, options)


@commands.command()
@click.argument("graph")
@with_options(INPUT, RUNNING, OUTPUT)
def triangles(graph: str, **options: Any) -> None:
    """Count the triangles at each vertex of GRAPH, and its clustering coefficient."""
    run("triangles", graph, options)


@commands.command()
@click.argument("graph")
@click.option("--iterations", default=10, show_default=True, help="The most to run.")
@with_options(INPUT, RUNNING, OUTPUT)
def communities(graph: str, **options: Any) -> None:
    """Find communities in GRAPH by label propagation."""
    run("communities", graph, options)


@commands.command()
@click.argument("graph")
@RESOLUTION
@with_options(INPUT, RUNNING, OUTPUT)
def leiden(graph: str, **options: Any) -> None:
    """Find connected communities of high modularity in GRAPH."""
    run("leiden", graph, options, seed=options["seed"])


@commands.command()
@click.argument("graph")
@RESOLUTION
@with_options(INPUT, RUNNING, OUTPUT)
def louvain(graph: str, **options: Any) -> None:
    """Find communities in GRAPH by the Louvain method."""
    run("louvain", graph, options, seed=options["seed"])


@commands.command()
@click.argument("graph")
@click.argument("communities")
@RESOLUTION
@with_options(INPUT, CLUSTER)
def modularity(graph: str, communities: str, resolution: float, **options: Any) -> None:
    """Print the modularity in GRAPH of COMMUNITIES, a file of vertices and their labels."""
    start(graph, options)
    with reading_graph(graph, options) as unread:
        click.echo(gimv.modularity(unread, communities, resolution=resolution))


@commands.command()
@click.argument("graph")
@click.option(
    "--measure",
    type=click.Choice(["jaccard", "overlap", "cosine", "adamic-adar"]),
    default="jaccard",
    show_default=True,
    help="How to score the shared neighbours.",
)
@click.option(
    "--source", metavar="VERTEX", multiple=True, help="Match this. Repeatable.  [default: all]"
)
@click.option("--top", default=10, show_default=True, metavar="K", help="Rows for each source.")
@click.option("--pairs", metavar="FILE", help="Score these rows of two vertices instead.")
@click.option("--exclude-adjacent", is_flag=True, help="Leave out vertices that an edge joins.")
@with_options(INPUT, RUNNING, OUTPUT)
def similarity(graph: str, source: tuple[str, ...], **options: Any) -> None:
    """Find the vertices of GRAPH that share most neighbours."""
    run("similarity", graph, {**options, "source": list(source) or None})


@commands.command("core-number")
@click.argument("graph")
@with_options(INPUT, RUNNING, OUTPUT)
def core_number(graph: str, **options: Any) -> None:
    """Find the deepest k-core that each vertex of GRAPH is in."""
    run("core_number", graph, options)
