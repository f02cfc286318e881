"""The operators that follow arcs for one step.

Each takes a function ``offer(u, v, weight)``: what ``u`` offers its neighbour ``v``, if anything.
The operators choose the atomics, balance the rows, bring those that are not resident, and tell the
other workers what has changed.
"""

from gimv.tasks.arrays import DeviceArray, Span
from gimv.tasks.compiler.functions import Call, EdgeFunction, Field, Signature, bind
from gimv.tasks.devices.cpu.bitmap import set_bits
from gimv.tasks.devices.operator_kernels import Advance, Balance, FrontierSize
from gimv.tasks.graph.store import MAX_VERTICES, Side
from gimv.tasks.operators.context import Among, Context, VertexSet

FIRST_ASKED = 8  # of a row that must cross the link: the rest goes only if these offer nothing


def push(
    frontier: VertexSet, offer: EdgeFunction, *, into: Field, changed: VertexSet | None = None
) -> None:
    """Merge into ``into[v]`` the offer along each arc that leaves the frontier.

    ``changed`` gains each vertex whose value is lowered, or that is offered anything to add.
    """
    advance(frontier, *frontier.listed("out"), "out", offer, into, changed, pulls=False)


def pull(
    among: VertexSet, offer: EdgeFunction, *, into: Field, changed: VertexSet | None = None
) -> None:
    """As `push`, along each arc that enters one of these vertices."""
    advance(among, *among.listed("in"), "in", offer, into, changed, pulls=True)


def find(reached: VertexSet, offer: EdgeFunction, side: Side) -> None:
    """Add each vertex that is offered anything by a neighbour on that side. Weights are 1.

    A row is read only as far as the first offer, which usually comes from its first neighbour.
    """
    find_here(reached, bind(offer, Signature(3)), side, 0)
    reached.graph.peers.fold(reached.array, "bitwise_or")


def bind_offer(graph: Context, offer: EdgeFunction, into: Field) -> Call:
    assert into.merge in ("sum", "min"), "a field that takes offers must say how to merge them"
    weight = graph.manifest.weight_dtype if graph.rows.weighted else None
    as_bits = into.merge == "min" and into.dtype == "float64"
    return bind(offer, Signature(3, into.dtype, 1, weight, as_bits))


def advance(
    active: VertexSet,
    size: FrontierSize,
    listed: DeviceArray,
    side: Side,
    offer: EdgeFunction,
    into: Field,
    changed: VertexSet | None,
    *,
    pulls: bool,
) -> None:
    """Over the rows of the ``active`` vertices, which ``listed`` also has."""
    graph, adds = active.graph, into.merge == "sum"
    call, target, marks = bind_offer(graph, offer, into), into, changed
    if not graph.peers.alone:  # each must know what it alone has changed, and what it has added
        target = graph.field("offers", into.dtype, 0) if adds else into
        marks = graph.subset("offered")
    assert into.merge is not None
    step = Advance(call, into.merge, target.address, 0 if marks is None else marks.address, pulls)
    advance_here(active, size, listed, side, step)
    if changed is not None:
        changed.was_written()
    if marks is not None and marks is not changed:
        merge = graph.device.xp.add if adds else graph.device.xp.minimum
        dtype, mine = call.traced.signature.result_dtype, set_bits(graph.on_host(marks.array))
        values = into.array.view(dtype)
        for places, offers in graph.peers.gather_changes(target.array.view(dtype), mine):
            values[places] = merge(values[places], offers)
            if changed is not None:
                changed.add(places)


def advance_here(
    active: VertexSet,
    size: FrontierSize,
    listed: DeviceArray,
    side: Side,
    step: Advance,
    balance: Balance | None = None,
) -> None:
    """Over this worker's rows, without telling the others."""
    graph = active.graph
    graph.check()
    with graph.device.phase("pull" if step.pulls else "push"):
        for rows in graph.rows.active(side, active.array, listed, graph.check):
            graph.kernels.advance(step, rows, size, balance)


def find_here(reached: VertexSet, offer: Call, side: Side, into: int) -> None:
    """Over this worker's rows, without telling the others. ``into`` is an address."""
    find_in_heads(reached, offer, side, into)
    find_past_heads(reached, offer, side, into)


def find_in_heads(reached: VertexSet, offer: Call, side: Side, into: int) -> Among | None:
    """The half of `find_here` that needs no link. Returns the streamed rows that it has left."""
    graph = reached.graph
    graph.check()
    with graph.device.phase("find"):
        if resident := graph.rows.resident(side):
            graph.kernels.find(offer, resident, reached.address, graph.rows.firsts(side), into)
        if heads := graph.rows.heads(side):
            graph.kernels.find_in_heads(offer, heads, reached.address, into)
    reached.was_written()
    return Among(graph, (graph.kernels.address(heads.left),) * 2) if heads else None


def find_past_heads(reached: VertexSet, offer: Call, side: Side, into: int) -> None:
    graph, xp = reached.graph, reached.graph.device.xp
    if not (heads := graph.rows.heads(side)):
        return
    middle = heads.width + FIRST_ASKED
    with graph.device.phase("find past the heads"):
        for arcs in (Span(heads.width, middle), Span(middle, MAX_VERTICES)):
            rows = None
            for rows in graph.rows.gathered(side, heads.left, graph.check, arcs=arcs):
                graph.kernels.find(offer, rows, reached.address, None, into)
            if rows is None:
                return
            xp.bitwise_or(heads.left, reached.array, out=heads.left)
            xp.bitwise_xor(heads.left, reached.array, out=heads.left)
