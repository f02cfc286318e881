"""The commands that examine or secure a cluster."""

import sys
from typing import Any

import click

from gimv._cli.options import RUNNING, with_options

EXAMINED = "devices", "gpu_backend", "scheduler", "gpu_memory", "host_memory"
commands = click.Group()


@commands.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@with_options({key: RUNNING[key] for key in EXAMINED})
def doctor(as_json: bool, **options: Any) -> None:
    """Examine the cluster, and say what would make a run slow or fail."""
    from gimv._cli import doctor

    facts, findings = doctor.examine(**options)
    click.echo((doctor.to_json if as_json else doctor.describe)(facts, findings))
    sys.exit(int(any(finding.level == "fail" for finding in findings)))


@commands.command()
@click.argument("folder")
@click.option("--days", default=365, show_default=True, help="How long they are valid.")
def certificates(folder: str, days: int) -> None:
    """Make the new FOLDER of certificates for mutual TLS, and print Dask's settings for them."""
    from gimv._cli.certificates import as_exports, write_certificates

    click.echo(as_exports(write_certificates(folder, days=days)))
