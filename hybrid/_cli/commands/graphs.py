"""The commands that describe or write a graph."""

import json
from typing import Any

import click

import gimv
from gimv._cli.options import CLUSTER, INPUT, OUTPUT, with_options
from gimv._cli.running import reading_graph, start
from gimv._files.urls import shown
from gimv._readers import OUTPUT_FORMATS

commands = click.Group()


@commands.command()
@click.argument("graph")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--verify", is_flag=True, help="Check every block of a stored graph.")
@with_options(INPUT, CLUSTER)
def info(graph: str, as_json: bool, verify: bool, **options: Any) -> None:
    """Say what GRAPH holds, and what was assumed in reading it."""
    start(graph, options)
    from gimv._cli import summary

    with reading_graph(graph, options) as found:
        facts = gimv.info(found, verify=verify)
    click.echo(json.dumps(facts, indent=2) if as_json else summary.describe(shown(graph), facts))


@commands.command()
@click.argument("graph")
@click.argument("out")
@click.option(
    "--output-format", type=click.Choice(OUTPUT_FORMATS), help="By default, from the name of OUT."
)
@with_options(INPUT, CLUSTER, {"raw_ids": OUTPUT["raw_ids"]})
def convert(graph: str, out: str, output_format: str | None, raw_ids: bool, **options: Any) -> None:
    """Write GRAPH to OUT: .gimv (the stored form), .parquet, .mtx, .rodinia, .csv, .tsv or .txt.

    With the networkx extra, also .graphml, .gexf, .gml or .net.
    Text may also end in .gz, .bz2, .xz or .zst, and - is an edge list on standard output.
    FOLDER/ stores it in shards, for any number of hosts.
    """
    start(graph, options)
    from gimv._writers.target import Target

    Target.of(out, output_format)
    with reading_graph(graph, options) as found:
        gimv.convert(found, out, output_format=output_format, raw_ids=raw_ids)
