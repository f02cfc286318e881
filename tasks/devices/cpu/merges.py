"""How an offer is merged into a field. Each says whether that changed it.

``shared`` says that another thread may be merging into the same vertex.
"""

from typing import Any

from gimv.tasks.compiler.jit import fetch_add, fetch_min, inlined


@inlined
def add(values: Any, vertex: int, offer: Any, shared: bool) -> Any:
    if shared:
        fetch_add(values, vertex, offer)
    else:
        values[vertex] += offer
    return True


@inlined
def lower(values: Any, vertex: int, offer: Any, shared: bool) -> Any:
    if offer >= values[vertex]:
        return False
    if shared:
        return offer < fetch_min(values, vertex, offer)
    values[vertex] = offer
    return True
