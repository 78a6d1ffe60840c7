"""Counts the primes below ten million, with each rank sieving its own share.

pip install mpi4py && mpiexec -n 4 python primes.py
"""

from math import isqrt

from mpi4py import MPI

LIMIT = 10_000_000


def count_primes(start: int, stop: int) -> int:
    start = max(start, 2)
    is_prime = bytearray([1]) * (stop - start)
    for factor in range(2, isqrt(stop) + 1):
        first = max(factor * factor, start + -start % factor)
        is_prime[first - start :: factor] = bytes(len(range(first, stop, factor)))
    return is_prime.count(1)


def main() -> None:
    world = MPI.COMM_WORLD
    start, stop = (LIMIT * share // world.size for share in (world.rank, world.rank + 1))
    total = world.reduce(count_primes(start, stop))
    if world.rank == 0:
        print(f"{total} primes below {LIMIT}, found by {world.size} ranks")


if __name__ == "__main__":
    main()
