"""Making a new input from old ones, keeping to the types and the pieces that they are made of."""

import string
from collections.abc import Iterable
from typing import Any

ALPHABETS = [string.ascii_lowercase, string.ascii_uppercase, string.digits, " ", " \n\t.,!?-_()[]"]
LONGEST = 150


class Mutator:
    def __init__(self, inputs: Iterable[list[Any]], chance: Any) -> None:
        """`chance` is a seeded `random.Random`."""
        self.chance = chance
        self.pieces: dict[type, list[Any]] = {}
        self.members: list[Any] = []
        for args in inputs:
            for arg in args:
                self._learn(arg)

    def mutate_call(self, args: list[Any]) -> list[Any]:
        args, chance = list(args), self.chance
        for _ in range(chance.choice([1, 1, 1, 2, 2, 3, 6]) if args else 0):
            at, other = chance.randrange(len(args)), chance.choice(args)
            # Faults hide where two arguments are equal, or one is the size or a part of another.
            related = [other]
            if isinstance(other, list | tuple | str):
                related += [len(other), *other[:1], *other[-1:], self._slice(other)]
            related = [value for value in related if type(value) is type(args[at])]
            if related and len(args) > 1 and chance.random() < 0.15:
                args[at] = chance.choice(related)
            else:
                args[at] = self.mutate(args[at])
        return args

    def mutate(self, value: Any) -> Any:
        kind, chance = type(value), self.chance
        if kind is bool:
            return not value
        if kind in self.pieces and not isinstance(value, list | tuple) and chance.random() < 0.1:
            return chance.choice(self.pieces[kind])
        if kind in (int, float):
            return self._number(value)
        if kind is str:
            return self._text(value)[:LONGEST]
        if kind in (list, tuple, set):
            items = self._items(sorted(value, key=repr) if kind is set else list(value))[:LONGEST]
            return kind(items)
        if kind is dict:
            return dict(
                self._items(list(value.items()), self._mutate_pair, self.pieces.get(zip, []))
            )
        return value

    def _learn(self, value: Any) -> None:
        self.pieces.setdefault(type(value), []).append(value)
        if isinstance(value, str):
            self.pieces[str] += value.split()
        elif isinstance(value, dict):
            self.pieces.setdefault(zip, []).extend(value.items())
            self._learn([*value, *value.values()])
        elif isinstance(value, list | tuple | set):
            for item in sorted(value, key=repr) if isinstance(value, set) else value:
                self.members.append(item)
                self._learn(item)

    def _number(self, value: float) -> float:
        chance = self.chance
        near = [value + 1, value - 1, value + 1, value - 1, -value, -value, value * 2, value * 10]
        fresh = [
            0,
            1,
            -1,
            2,
            chance.randint(-12, 12),
            chance.randint(0, 130),
            chance.randint(0, 30),
        ]
        fresh += [10 ** chance.randint(1, 6), chance.randint(0, 10 ** chance.randint(3, 10))]
        if isinstance(value, int):
            return int(chance.choice([*near, *fresh, value // 2, value**2, value**3]))
        odd = [value / 2, round(value), value + 0.5, value + 0.01, value * chance.uniform(0.5, 1.5)]
        return float(chance.choice(near + fresh + odd + odd))

    def _text(self, text: str) -> str:
        chance = self.chance
        piece = chance.choice(self.pieces[str])
        letter = chance.choice(chance.choice([*ALPHABETS, *[piece or " "] * 5]))
        way = chance.randrange(8)
        if way == 0:
            return str(chance.choice([str.swapcase, str.upper, str.lower, str.title])(text))
        if way == 1:
            return " ".join(self._items(text.split(" "), self._word, [piece]))
        if way == 2:
            at = chance.choice([0, len(text), chance.randint(0, len(text))])
            return f"{text[:at]}{chance.choice([piece, letter, letter, letter * 3])}{text[at:]}"
        if way == 3 and text:
            return text.replace(chance.choice(text), chance.choice([letter, ""]))
        return "".join(self._items(list(text), lambda _: letter, [letter]))

    def _word(self, word: str) -> str:
        return (
            str(self._number(int(word)))
            if word.isascii() and word.isdecimal()
            else self._text(word)
        )

    def _mutate_pair(self, pair: tuple[Any, Any]) -> tuple[Any, Any]:
        key, value = pair
        return (
            (self.mutate(key), value) if self.chance.random() < 0.6 else (key, self.mutate(value))
        )

    def _slice(self, items: Any) -> Any:
        start = self.chance.randint(0, len(items))
        return items[start : self.chance.randint(start, len(items))]

    def _items(self, items: list[Any], change: Any = None, stock: Any = None) -> list[Any]:
        chance, change = self.chance, change or self.mutate
        if stock is None:
            kinds = {type(item) for item in items}
            stock = [item for item in self.members if not kinds or type(item) in kinds]
        if not (items or stock):
            return []
        at, place = chance.randrange(len(items) or 1), chance.randint(0, len(items))
        way = chance.randrange(14) if items else 0
        if way in (0, 1):
            return [*items[:place], chance.choice(stock or items), *items[place:]]
        if way in (2, 3, 4):
            return [*items[:at], change(items[at]), *items[at + 1 :]]
        if way == 5:
            return [change(item) if chance.random() < 0.7 else item for item in items]
        if way == 6:
            return [*items[:place], items[at], *items[place:]]
        if way == 7:
            return items[:at] + items[at + 1 :]
        if way in (8, 9):
            return list(chance.choice([self._slice(items), items[:2], items[-1:], []]))
        if way == 10:
            return list(chance.choice([items[::-1], items + items[::-1], items[at:] + items[:at]]))
        if way == 11:
            return list(chance.sample(items, len(items)))
        if way == 12:
            return sorted(
                items, key=lambda i: (0, i, "") if type(i) in (int, float) else (1, 0, repr(i))
            )
        return items + list(chance.choice([items, [items[at]] * 3, [change(i) for i in items]]))
