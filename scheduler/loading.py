"""Builds a graph where that is fastest: on a GPU worker of this host, else in this process."""

from dataclasses import replace

from gimv.scheduler.session import Session, deadline
from gimv.tasks import visit
from gimv.tasks.build import Recipe, build, device_bytes, scratch_bytes
from gimv.tasks.cpu.device import CpuDevice
from gimv.tasks.edges import Generated, Listed, Spooled
from gimv.tasks.errors import WorkerError
from gimv.tasks.folder import Folder, new_name
from gimv.tasks.store import StoredGraph


def load(edges: Generated | Listed, recipe: Recipe, session: Session | None) -> StoredGraph:
    """Under a host budget the stored graph goes to disk, where the system can page it out."""
    device, budget = CpuDevice(), session.options.host_memory if session else None
    folder = Folder.create(new_name(), scratch_bytes(edges), on_disk=budget is not None)
    try:
        if not (session and _build_on_gpu(edges, recipe, folder, session, device)):
            build(edges, replace(recipe, pass_bytes=recipe.pass_bytes or budget), folder, device)
    except BaseException:
        folder.close()
        raise
    return StoredGraph(folder)


def _build_on_gpu(
    edges: Generated | Listed, recipe: Recipe, folder: Folder, session: Session, device: CpuDevice
) -> bool:
    session.grow_for(2 * edges.count)
    if not session.options.allows("gpu") or (session.embedded and not session.embedded.has_gpus):
        return False
    budget = session.options.gpu_memory
    for worker in session.workers(wait=True):
        if worker.kind != "gpu":
            continue
        address, needed = worker.address, device_bytes(edges)
        try:
            asked = session.submit(
                "gimv-meet", address, visit.can_build, folder.name, needed, budget
            )
            if not session.result(asked, [address], deadline()):
                continue
            sent = Spooled.write(edges, folder, device.pool) if isinstance(edges, Listed) else edges
            arguments = folder.name, sent, recipe, budget
            session.result(
                session.submit("gimv-build", address, visit.build_here, *arguments), [address]
            )
        except WorkerError:  # it died or ran out of memory, and the CPU can still do the job
            return False
        return True
    return False
