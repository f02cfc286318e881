"""Sentences about a placement: why it is what it is, or why there can be none. Pure."""

from collections.abc import Callable, Collection, Mapping, Sequence

from dask.utils import format_time

from gimv.scheduler.options import Options
from gimv.scheduler.planning import budgets, placement
from gimv.scheduler.planning.costs import Worker, prior
from gimv.scheduler.planning.placement import Placement
from gimv.scheduler.planning.workload import Workload
from gimv.tasks.devices.protocol import Kind
from gimv.tasks.errors import GimvError, InputError, RunError
from gimv.tasks.worker.job import Needs

# Given the vertices, and how many are known to have an edge, it raises if a job could not run.
Admit = Callable[[int, int], None]


def justify(
    chosen: Placement,
    workers: Sequence[Worker],
    workload: Workload,
    names: Mapping[str, str],
    options: Options,
) -> list[str]:
    if options.cpu_share is not None:
        return [f"The CPU's share was fixed at {options.cpu_share:.0%}."]
    sentences = []
    compared = workers if len(chosen.assignments) > 1 and workload.needs.by_range else []
    if solos := [solo for worker in compared if (solo := placement.alone(worker, workload))]:
        fastest = min(solos, key=lambda solo: solo.seconds)
        sentences.append(
            f"The cost model estimates {format_time(fastest.seconds)} an iteration for the best "
            f"single worker, {names[fastest.assignments[0].worker.address]}."
        )
    if idle := [names[each.address] for each in workers if each.address not in chosen.homes]:
        reason = (
            "by the cost model, the time saved would not have repaid exchanging the vectors and "
            "moving the blocks"
            if workload.needs.by_range
            else "a traversal goes where like calls were fastest, or where the cost model hopes to "
            "beat them"
        )
        sentences.append(f"{', '.join(idle)} got no blocks: {reason}.")
    return sentences


def check_budgets(
    kinds: Collection[Kind], needs: Needs, vertices: int, connected: int, options: Options
) -> None:
    """Refuse a run whose vectors alone exceed the budgets, before its graph is built."""
    workload = Workload((), needs, vertices, connected)
    gpu_bytes, host_bytes = (size or 2**62 for size in (options.gpu_memory, options.host_memory))
    workers = [
        Worker(kind, kind, "", 1, prior(kind, 1, workload), gpu_bytes, host_bytes) for kind in kinds
    ]
    if workers and not any(placement.alone(worker, workload) for worker in workers):
        refused = refusal(workers, workload, options)
        raise type(refused)(
            f"{refused}. That is for its {vertices:,} vertices; its edges will need more"
        )


def refusal(workers: Sequence[Worker], workload: Workload, options: Options) -> GimvError:
    """Which budget is too small, and the bytes that would do."""
    for worker in workers:
        least = budgets.least_gpu_bytes(workload, direct=placement.copies_directly(worker, workers))
        if worker.kind == "gpu" and worker.gpu_bytes < least:
            need = (
                f"this run needs at least {least:,} bytes of GPU memory for its vectors and buffers"
            )
            if worker.gpu_bytes == options.gpu_memory:
                return InputError(f"{need}, but --gpu-memory is {worker.gpu_bytes:,}")
            return RunError(f"{need}, but {worker.gpu_bytes:,} are free; try --devices cpu")
    leasts = [budgets.least_host_bytes(worker, workload) for worker in workers]
    least = min(leasts) if options.cpu_share is None else sum(leasts)
    need = f"this run needs at least {least:,} bytes of host memory for its vectors and buffers"
    if options.host_memory:
        return InputError(f"{need}, but --host-memory is {options.host_memory:,}")
    most = max(min(worker.host_bytes, worker.own_bytes) for worker in workers)
    return RunError(f"{need}, but no worker may use more than {most:,}")


def desertion(last_failure: str, workers: Sequence[Worker], workload: Workload) -> RunError:
    """When no worker is left. Dask does not say that it killed one for its memory."""
    message = f"no worker is left{last_failure and ': '}{last_failure}"
    if any(each.own_bytes < workload.nbytes(workload.everything) for each in workers):
        message += ". The graph is large for the workers' Dask memory limit, so try a higher one"
    return RunError(message)
