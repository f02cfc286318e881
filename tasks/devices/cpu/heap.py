"""A binary heap for kernels. Its entries count from 1, and each is an int64 key and a vertex."""

from typing import Any

from gimv.tasks.compiler.jit import inlined


@inlined
def rise(heap: Any, place: int, key: int, vertex: int) -> None:
    while place > 1 and key < heap[place & ~1]:
        heap[2 * place], heap[2 * place + 1] = heap[place & ~1], heap[place | 1]
        place >>= 1
    heap[2 * place], heap[2 * place + 1] = key, vertex


@inlined
def remove_least(heap: Any, size: int) -> None:
    """The hole sinks to the bottom without a branch to mispredict, and the last entry fills it."""
    hole = 1
    while 2 * hole < size:
        child = 2 * hole + (heap[4 * hole + 2] < heap[4 * hole])
        heap[2 * hole], heap[2 * hole + 1] = heap[2 * child], heap[2 * child + 1]
        hole = child
    rise(heap, hole, heap[2 * size], heap[2 * size + 1])
