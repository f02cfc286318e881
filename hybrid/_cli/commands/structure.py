"""The commands that find groups and count neighbours."""

from typing import Any

import click

from gimv._cli.options import INPUT, OUTPUT, PEGASUS, RUNNING, with_options
from gimv._cli.running import run

commands = click.Group()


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


@commands.command("core-number")
@click.argument("graph")
@with_options(INPUT, RUNNING, OUTPUT)
def core_number(graph: str, **options: Any) -> None:
    """Find the deepest k-core that each vertex of GRAPH is in."""
    run("core_number", graph, options)
