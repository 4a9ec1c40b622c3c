"""The helpers that ENAMEL's input generators call. This file's text runs in the sandbox.

To give the published inputs, each draws from `random` exactly as the authors' helper does.
"""

import random


def miller_rabin(n: int, k: int = 5) -> bool:
    if n < 4 or n % 2 == 0:
        return n in (2, 3)
    twos = ((n - 1) & (1 - n)).bit_length() - 1
    for _ in range(k):
        power = pow(random.randint(2, n - 2), (n - 1) >> twos, n)
        if power != 1 and all(pow(power, 1 << step, n) != n - 1 for step in range(twos)):
            return False
    return True


def rand_probably_prime(lb: int, ub: int | None = None) -> int:
    if ub is None:
        low, high = max(lb, 3) // 2, max(lb, 3)
    else:
        low, high = max(lb, 0), max(ub, 3, 2 * lb)
    while not miller_rabin(number := random.randint(low, high)):
        pass
    return number


def rand_primality(size: int, lid: int, cid: int) -> int:
    if lid == 0 and cid < 4:
        return (30031, 561, 2, 125)[cid]
    if cid % 3 == 0:
        return rand_probably_prime(max(size, 4))
    factor = rand_probably_prime(root := int(max(size, 4) ** 0.5 + 1))
    return factor * (factor if cid % 3 == 1 else rand_probably_prime(root))


def rand_parens(
    size: int, valid: bool = True, par: str = "()", sep: str | None = ""
) -> str | list[str]:
    if not valid:
        first, second = (rand_parens((size + 1) // 2 - 1, par=par) for _ in range(2))
        return f"{first}{par[1]}{par[0]}{second}"
    groups: list[list[str]] = []
    depth = 0
    for left in range(size + size % 2, 0, -1):
        if not depth:
            groups.append([])
        opens = not depth or (depth != left and random.randint(0, 1) == 1)
        groups[-1].append(par[0] if opens else par[1])
        depth += 1 if opens else -1
    texts = [*map("".join, groups)]
    return texts if sep is None else sep.join(texts)
